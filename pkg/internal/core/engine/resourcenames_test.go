package engine

import (
	"testing"
	"time"
)

func TestALimitHoldsUnderNVIDIAsName(t *testing.T) {
	w := withQueues(t, 4, "a: limit: {nvidia.com/gpu: 16}", "b: limit: {gpu: 16, nvidia.com/gpu: 8}")
	w.submit(elastic("a", 4))
	w.submit(elastic("b", 4))
	w.run(time.Hour)
	w.expectRunning("a=2 b=1")
}

func TestAQuotaIsReclaimedUnderNVIDIAsName(t *testing.T) {
	w := withQueues(t, 4, "a: quota: {nvidia.com/gpu: 8}", "b: quota: {nvidia.com/gpu: 24}")
	w.submit(elastic("a", 4))
	w.run(time.Hour)
	w.submit(elastic("b", 4))
	w.run(time.Hour)
	w.expectRunning("a=1 b=3")
}
