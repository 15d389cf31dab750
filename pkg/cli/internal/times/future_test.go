package times

import (
	"testing"
	"time"
	_ "time/tzdata" // The machine may have no zones.
)

func TestFutureTimesAsTheyAreTyped(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	// It is a Wednesday, and the clocks go forward on Sunday.
	now := time.Date(2030, 3, 27, 12, 0, 0, 0, berlin)
	for text, want := range map[string]string{
		" Now ":                  "Wed 2030-03-27 12:00 CET (+01:00)",
		"2d":                     "Fri 2030-03-29 12:00 CET (+01:00)",
		"in 2 Hours 30 mins":     "Wed 2030-03-27 14:30 CET (+01:00)",
		"90 Minutes":             "Wed 2030-03-27 13:30 CET (+01:00)",
		"12:00":                  "Thu 2030-03-28 12:00 CET (+01:00)",
		"12:00:30":               "Wed 2030-03-27 12:00:30 CET (+01:00)",
		"Tuesday 08:00":          "Tue 2030-04-02 08:00 CEST (+02:00)",
		"tues, at 8 AM":          "Tue 2030-04-02 08:00 CEST (+02:00)",
		"tue 8:30pm UTC":         "Tue 2030-04-02 20:30 UTC",
		"fri":                    "Fri 2030-03-29 00:00 CET (+01:00)",
		"wednesday 13:00":        "Wed 2030-03-27 13:00 CET (+01:00)",
		"wednesday 11:00":        "Wed 2030-04-03 11:00 CEST (+02:00)",
		"today 08:00":            "Wed 2030-03-27 08:00 CET (+01:00)",
		"tomorrow 08:00":         "Thu 2030-03-28 08:00 CET (+01:00)",
		"2030-04-02 08:00":       "Tue 2030-04-02 08:00 CEST (+02:00)",
		"2030-04-02T08:00+05:30": "Tue 2030-04-02 08:00 +05:30",
		// Each of these would be a guess.
		"": "", "next tuesday": "", "t 08:00": "", "tuesday 8": "", "tuesday 25:00": "", "tuesday 08:00 CST": "", "march": "", "utc": "", "02/04/2030": "", "1M": "", "2 months": "",
	} {
		var got string
		if read, ok := ReadFuture(text, now); ok {
			got = Describe(read)
		}
		if got != want {
			t.Errorf("%q is %q, want %q", text, got, want)
		}
	}
}
