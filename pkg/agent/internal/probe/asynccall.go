package probe

import "context"

// asyncCall runs work that may never return, one piece at a time, so that a hang costs one thread however long it lasts.
// What the work touches is its own until the asyncCall is idle again.
type asyncCall[T any] struct {
	result chan T
	// overdue is set once a reading has given up on the work. No later one waits for it.
	overdue bool
}

func (c *asyncCall[T]) idle() bool { return c.result == nil }

// start does nothing while earlier work is out.
func (c *asyncCall[T]) start(work func() T) {
	if c.idle() {
		result := make(chan T, 1)
		c.result = result
		go func() { result <- work() }()
	}
}

// poll returns the result of work that has ended.
func (c *asyncCall[T]) poll() (result T, ended bool) {
	select {
	case result = <-c.result:
		*c = asyncCall[T]{}
		return result, true
	default:
		return result, false
	}
}

func (c *asyncCall[T]) wait(ctx context.Context) (T, bool) {
	if !c.idle() && !c.overdue {
		select {
		case result := <-c.result:
			*c = asyncCall[T]{}
			return result, true
		case <-ctx.Done():
			c.overdue = true
		}
	}
	return c.poll()
}
