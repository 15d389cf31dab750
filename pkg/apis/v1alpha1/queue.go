package v1alpha1

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Queues is the resource of Queue objects.
var Queues = GroupVersion.WithResource("queues")

// QueueValid is the condition that says whether a queue is as its spec intends.
const QueueValid = "Valid"

// QueueWithinBudget is the condition of a queue that has a budget. It is false once that is spent.
const QueueWithinBudget = "WithinBudget"

// The reasons of that condition.
const (
	BudgetAvailable = "BudgetAvailable"
	// BudgetLow is the warning that 80% is spent.
	BudgetLow   = "BudgetLow"
	BudgetSpent = "BudgetSpent"
)

// +genclient
// +genclient:nonNamespaced
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:printcolumn:name=Parent,type=string,JSONPath=`.spec.parent`
// +kubebuilder:printcolumn:name=Quota,type=string,JSONPath=`.status.quota.gpu`
// +kubebuilder:printcolumn:name=Entitled,type=string,JSONPath=`.status.entitlement.gpu`
// +kubebuilder:printcolumn:name=Used,type=string,JSONPath=`.status.used.gpu`
// +kubebuilder:printcolumn:name=Borrowed,type=string,JSONPath=`.status.borrowed.gpu`
// +kubebuilder:printcolumn:name=Waiting,type=string,JSONPath=`.status.waiting.gpu`
// +kubebuilder:printcolumn:name="Gangs waiting",type=integer,JSONPath=`.status.waitingGangs`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[?(@.type=="Valid")].reason`
// +kubebuilder:printcolumn:name=Budget,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="WithinBudget")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Valid")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule=`!has(self.spec) || !has(self.spec.parent) || self.spec.parent != self.metadata.name`,message="a queue cannot be its own parent"

// A Queue is a team's share of the cluster. The columns of kubectl get count GPUs.
type Queue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// What the queue is promised and allowed. Every field is optional.
	Spec QueueSpec `json:"spec,omitzero"`
	// The figures include those of the queues below.
	Status QueueStatus `json:"status,omitzero"`
}

// +kubebuilder:object:root=true

// QueueList is a list of Queues.
type QueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Queue `json:"items"`
}

// Resource is "gpu", "gpu/" and a product, or the name of a pod resource.
type Resource string

// Amount is a quantity, such as "16" or "2Ti", or a percentage, such as "40%".
type Amount string

// UnmarshalJSON takes a number as well as a string.
func (a *Amount) UnmarshalJSON(text []byte) error {
	if len(text) > 0 && text[0] != '"' {
		*a = Amount(text)
		return nil
	}
	return json.Unmarshal(text, (*string)(a))
}

// +kubebuilder:validation:XValidation:rule=`!has(self.quota) || !has(self.limit) || self.quota.all(r, !(r in self.limit) || type(self.quota[r]) != int || type(self.limit[r]) != int || self.quota[r] <= self.limit[r])`,message="quota must not exceed limit"
// +kubebuilder:validation:XValidation:rule=`!self.?releaseIdle.orValue(false) || has(self.idleAfter)`,message="releaseIdle needs idleAfter"
// +kubebuilder:validation:XValidation:rule=`!has(self.defaultTimeLimit) || !has(self.maxTimeLimit) || duration(self.defaultTimeLimit) <= duration(self.maxTimeLimit)`,message="defaultTimeLimit must not exceed maxTimeLimit"

// QueueSpec is what a queue is promised and allowed. The rules for its maps and its selector are in queues.patch.yaml.
type QueueSpec struct {
	// The queue whose share this one divides with its siblings. With none, it divides the cluster.
	// +kubebuilder:validation:MaxLength=253
	Parent string `json:"parent,omitempty"`
	// What is guaranteed, and lent while unused. Keys are gpu, gpu/<product> or a pod resource such as cpu or nvidia.com/gpu.
	// Values are quantities, or percentages of the parent's quota.
	// +kubebuilder:validation:MaxProperties=32
	Quota map[Resource]Amount `json:"quota,omitempty"`
	// What is never exceeded, written as quota is.
	// +kubebuilder:validation:MaxProperties=32
	Limit map[Resource]Amount `json:"limit,omitempty"`
	// How much of the quota may be lent. The rest stays ready. A percentage is of this queue's quota. The default is all.
	// +kubebuilder:validation:MaxProperties=32
	LendingLimit map[Resource]Amount `json:"lendingLimit,omitempty"`
	// The queue's share of what quotas leave over, from 1 to 1000000. The default is 1.
	// +kubebuilder:validation:XValidation:rule=`self >= 0`,message="must not be negative"
	Weight *int64 `json:"weight,omitempty"`
	// Quota comes back this fast, cutting borrowers' notice, budgets and minRuntime short. The default is 10m.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')`,message="must be a duration such as 0s, 90s or 1h30m"
	ReclaimWithin *metav1.Duration `json:"reclaimWithin,omitempty"`
	// A gang is not evicted this soon after it starts, unless a preemptor's reclaimWithin runs out. The default is 0s.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')`,message="must be a duration such as 0s, 90s or 1h30m"
	MinRuntime *metav1.Duration `json:"minRuntime,omitempty"`
	// The first gang in line has nodes held for it after this wait. The default is 10m.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')`,message="must be a duration such as 0s, 90s or 1h30m"
	ReserveAfter *metav1.Duration `json:"reserveAfter,omitempty"`
	// A gang that lacks room waits this long for a node autoscaler before it evicts, and reclaimWithin starts after that. The default is 0s.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')`,message="must be a duration such as 0s, 90s or 1h30m"
	WaitForNodes *metav1.Duration `json:"waitForNodes,omitempty"`
	// Work whose GPUs have been idle this long yields to any waiting work, even within quota. The default is never.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,6}([.][0-9]+)?(s|m|h))+$') && duration(self) >= duration('1s')`,message="must be a duration such as 90s or 1h30m, of at least 1s; leave it out for never"
	IdleAfter *metav1.Duration `json:"idleAfter,omitempty"`
	// Evict such work even when nobody waits, so that a node autoscaler can shrink the cluster.
	ReleaseIdle bool `json:"releaseIdle,omitempty"`
	// Closes this queue, and those below it, to other namespaces. If it asks for a label, it also confines the namespaces that it picks to their own queues.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// What one user may hold in this queue and those below it, written as quota is. A percentage is of this queue's quota.
	// +kubebuilder:validation:MaxProperties=32
	PerUserLimit map[Resource]Amount `json:"perUserLimit,omitempty"`
	// Higher priorities count as this one, here and in the queues below.
	MaxPriority *int32 `json:"maxPriority,omitempty"`
	// The time limit of gangs that state none. The default is the parent's, or else maxTimeLimit.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,6}([.][0-9]+)?(s|m|h))+$') && duration(self) >= duration('1s') && duration(self) <= duration('10000h')`,message="must be a duration such as 90m or 48h, from 1s to 10000h; leave it out for no limit"
	DefaultTimeLimit *metav1.Duration `json:"defaultTimeLimit,omitempty"`
	// The longest time limit that a gang may state, here and in the queues below.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,6}([.][0-9]+)?(s|m|h))+$') && duration(self) >= duration('1s') && duration(self) <= duration('10000h')`,message="must be a duration such as 90m or 48h, from 1s to 10000h; leave it out for no limit"
	MaxTimeLimit *metav1.Duration `json:"maxTimeLimit,omitempty"`
	// Once it is spent, this queue and those below it have no quota until the period ends, and only borrow what nobody else wants.
	Budget *Budget `json:"budget,omitempty"`
	// Nothing new starts in this queue or those below it. Running work stays.
	Hold bool `json:"hold,omitempty"`
}

// Budget is the GPU time that a queue, with those below it, may be allocated in each period.
type Budget struct {
	// +required
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:ExclusiveMinimum=true
	// +kubebuilder:validation:Maximum=1000000000000
	GPUHours float64 `json:"gpuHours"`
	// Periods follow the calendar in UTC, and a week begins on Monday.
	// +required
	Period Period `json:"period"`
}

// Period is how often a budget is renewed.
// +kubebuilder:validation:Enum=Day;Week;Month;Quarter;Year
type Period string

// The periods.
const (
	Day     Period = "Day"
	Week    Period = "Week"
	Month   Period = "Month"
	Quarter Period = "Quarter"
	Year    Period = "Year"
)

// BudgetStatus is how much of a budget is spent.
type BudgetStatus struct {
	// The GPU-hours that were allocated in this period, since the queue has had a budget.
	SpentGPUHours float64 `json:"spentGPUHours"`
	// When that was counted.
	Time metav1.Time `json:"time"`
	// When the budget is renewed.
	PeriodEnd metav1.Time `json:"periodEnd"`
}

// QueueStatus is how a queue, with those below it, stands.
type QueueStatus struct {
	// The quota as it fits the parent's.
	Quota map[Resource]Amount `json:"quota,omitempty"`
	// The fair share at today's demand.
	Entitlement map[Resource]Amount `json:"entitlement,omitempty"`
	// What bound pods request.
	Used map[Resource]Amount `json:"used,omitempty"`
	// Use above the quota.
	Borrowed map[Resource]Amount `json:"borrowed,omitempty"`
	// What the waiting gangs that could run ask for.
	Waiting map[Resource]Amount `json:"waiting,omitempty"`
	// How many gangs wait.
	WaitingGangs int `json:"waitingGangs"`
	// The GPUs held by the queue's own pods, averaged with a half-life, as of that time.
	RecentUse *RecentUse `json:"recentUse,omitempty"`
	// Set if the queue has a budget.
	Budget *BudgetStatus `json:"budget,omitempty"`
	// The condition Valid says whether the queue is as its spec intends. WithinBudget has the reason BudgetLow from 80%.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// RecentUse is the number of GPUs held by a queue's own pods, averaged with a half-life.
type RecentUse struct {
	// +required
	GPUs float64 `json:"gpus"`
	// +required
	Time metav1.Time `json:"time"`
}
