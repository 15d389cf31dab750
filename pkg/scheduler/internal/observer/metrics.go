package observer

import (
	"github.com/muster-scheduler/muster/pkg/internal/series"
)

// The values of labels for what has no name of its own. No object or product can be called so.
const (
	noQueue   = "(none)"
	noProduct = "(unknown)"
)

var catalog series.Catalog

var (
	leader       = catalog.Gauge("muster_leader", "1 on the replica that schedules, and 0 on a standby.")
	capacityGPUs = catalog.Gauge("muster_capacity_gpus", "GPUs that the nodes offer, cordoned ones included.", "product")

	queueInfo        = catalog.Gauge("muster_queue_info", "Always 1.", "queue", "parent")
	queueQuota       = catalog.Gauge("muster_queue_quota_gpus", "GPUs that are guaranteed to the queue and those below it together.", "queue")
	queueEntitlement = catalog.Gauge("muster_queue_entitlement_gpus", "The fair share of the queue's own pods, given what every queue asks for.", "queue")
	queueAllocated   = catalog.Gauge("muster_queue_allocated_gpus", "GPUs that the queue's own pods hold, whichever scheduler placed them.", "queue")
	queueSeconds     = catalog.Counter("muster_queue_allocated_gpu_seconds_total", "Those GPUs, added up over the time that this replica has led.", "queue", "product")
	queueMeasured    = catalog.Gauge("muster_queue_measured_gpus", "The allocated GPUs of the pods for which an agent reports a utilisation.", "queue")
	queueUsed        = catalog.Gauge("muster_queue_used_gpus", "The measured GPUs, each times its pod's utilisation.", "queue")
	queueIdle        = catalog.Gauge("muster_queue_idle_gpus", "The measured GPUs of the pods that an agent reports as idle.", "queue")
	queueWaiting     = catalog.Gauge("muster_queue_waiting_gpus", "GPUs that the gangs in line ask for, less those of gangs that could never start.", "queue")
	queueGangs       = catalog.Gauge("muster_queue_waiting_gangs", "Gangs in the queue's line.", "queue")
	queueOldest      = catalog.Gauge("muster_queue_oldest_wait_seconds", "The age of the oldest gang in line that could start and has not. 0 if there is none.", "queue")
	queueOverdue     = catalog.Gauge("muster_queue_overdue_seconds", "How long past `reclaimWithin` a gang has waited within its quota. 0 if none has.", "queue")
	queueEffort      = catalog.Counter("muster_queue_search_seconds_total", "The effort charged to the queue for gangs that wait, counted in seconds of one core. At a rate of 0.25 the queue is held back.", "queue")
	queueBudget      = catalog.Gauge("muster_queue_budget_gpu_hours", "The budget of the queue and those below it, for each period. Absent if it has none.", "queue")
	queueSpent       = catalog.Gauge("muster_queue_spent_gpu_hours", "How much of that is spent in this period.", "queue")
	unqueuedGangs    = catalog.Gauge("muster_unqueued_gangs", "Gangs that wait outside any line: invalid, incomplete, in no valid queue, or between two attempts.")

	nodeAllocated = catalog.Gauge("muster_node_allocated_gpus", "GPUs that a queue holds on a node. `measured` is `true` for those in `muster_queue_measured_gpus`.", "node", "queue", "measured")
	nodeSilent    = catalog.Gauge("muster_node_report_overdue_seconds", "How long ago the node's agent missed its second heartbeat. Absent while it is on time.", "node")

	underusedGPUs   = catalog.Gauge("muster_underused_gpus", "GPUs of the pods that are marked Idle, Starved or Lagging, and the input that they are short of.", "queue", "reason", "input")
	failedGPUs      = catalog.Gauge("muster_failed_gpus", "GPUs that an agent reports as failed.")
	quarantinedGPUs = catalog.Gauge("muster_quarantined_gpus", "GPUs that get no new work: failed ones, and those beside them that a kubelet might pick.")
	overLimitGPUs   = catalog.Gauge("muster_unquarantined_gpus", "Failed GPUs that are only avoided, because the quarantine is full.")

	pendingGangWrites = catalog.Gauge("muster_gang_status_pending_writes", "Gang objects with a change that is yet to be written.")
	failedGangWrites  = catalog.Counter("muster_gang_status_failed_writes_total", "Writes of Gang objects that have failed.")

	newWaits = catalog.Histogram("muster_gang_wait_seconds", "For each placement, the time since the first of its pods was created.",
		[]float64{1, 3, 10, 30, 60, 180, 600, 1800, 3600, 4 * 3600, 24 * 3600}, "queue")
	newDecisions = catalog.Histogram("muster_decision_seconds", "The time of one step of the engine. `placed` is `true` for a step that ended in a placement.",
		[]float64{.0001, .0003, .001, .003, .01, .03, .1, .3, 1, 3, 10}, "placed")
	newBinds = catalog.Histogram("muster_gang_bind_seconds", "The time from a placement until its last pod is `bound`, or until one has `failed`.",
		[]float64{.01, .03, .1, .3, 1, 3, 10, 30, 120}, "result")
	newReuses = catalog.Histogram("muster_gpu_reuse_seconds", "For each GPU, the time from its pod's end until it is given to a gang that was already waiting then.",
		[]float64{.1, 1, 3, 10, 30, 60, 120, 180, 300, 600, 1800, 3600, 4 * 3600})
	newEvictions   = catalog.Tally("muster_evictions_total", "Gangs that were evicted, whole or in part.", "reason")
	newEvictedPods = catalog.Tally("muster_evicted_pods_total", "The pods of those evictions.", "reason")
)
