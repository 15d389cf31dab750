// Package soak replays a trace under two real schedulers while it injects faults. docs/development/contributing.md gives the method.
package soak
