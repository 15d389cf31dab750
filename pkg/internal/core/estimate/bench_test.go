package estimate

import (
	"fmt"
	"testing"
	"time"
)

// BenchmarkEstimates has 500 full nodes, with 4,000 running jobs of ten queues. Of the jobs that wait, all but 1,000 are one queue's.
func BenchmarkEstimates(b *testing.B) {
	for _, backlog := range []int{4000, 40_000} {
		b.Run(fmt.Sprint(backlog, " wait"), func(b *testing.B) {
			r := newRig(b, 500)
			for i := range 10 {
				r.queue(fmt.Sprint("q", i), "quota: {gpu: 400}")
			}
			r.teach(job{gpus: 1, takes: time.Hour})
			jobs := make([]job, 4000+backlog)
			for i := range jobs {
				jobs[i] = job{name: fmt.Sprint("j", i), gpus: 1, keys: "queue: q0"}
				if i < 5000 {
					jobs[i].keys = fmt.Sprint("queue: q", i%10)
				}
			}
			r.submit(jobs[:4000]...)
			r.submit(jobs[4000:]...)
			r.publish(0)
			b.Run("snapshot", func(b *testing.B) {
				for b.Loop() {
					r.engine.Snapshot()
				}
			})
			b.Run("round", func(b *testing.B) {
				s := r.engine.Snapshot()
				for b.Loop() {
					b.ReportMetric(float64(len(r.estimator.Estimate(b.Context(), s, all))), "estimates")
				}
			})
		})
	}
}
