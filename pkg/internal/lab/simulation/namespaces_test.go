package simulation

import "testing"

func TestAQueueWithChildrenRunsItsOwnJobs(t *testing.T) {
	s := scenario(t, "name,gpus\nn0,8\n", "name,submit,duration,pods,gpus,queue\nown,0,60,1,4,org\nchild,0,60,1,4,team\n", "org limit: {gpu: 4}", "team parent: org")
	run(t, s, "child,0,n0,0|1|2|3,0,60", "own,0,n0,0|1|2|3,60,120")
}
