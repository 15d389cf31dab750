package engine

import "time"

// These are the times that the stories expect. They are written out here, so that a change to one of the engine's own fails a test.
const (
	refreshAfter        = time.Second
	recheckEvery        = time.Minute
	arrivalsSettle      = 250 * time.Millisecond
	lastRetry           = 10 * time.Second
	overdueAfter        = 30 * time.Second
	staleAfter          = 15 * time.Minute
	checkOwnerEvery     = 2 * time.Second
	longestJobBackOff   = 10 * time.Minute
	replacementWait     = longestJobBackOff
	jobBackOffMargin    = 15 * time.Second
	awaitReplacementFor = 15 * time.Minute
	rejoinAfter         = 5 * time.Second
	recountWithin       = 15 * time.Second
	furtherRoleWithin   = 10 * time.Second
	orderTurn           = 15 * time.Minute
	taintLingers        = 2 * time.Second
	nominationLasts     = time.Minute
	adoptWithin         = 2 * time.Second
	dryRunAgainAfter    = 30 * time.Second
	lasting             = 10 * time.Minute
	lull                = time.Hour
	stallAfter          = 4 * time.Hour
	// publishedWithin is how far a Gang object may lag.
	publishedWithin = time.Second
)
