// Package v1alpha1 has the types of Muster's custom resources.
//
// make generate makes the deep copies, the CRDs in deploy/crds and the client in pkg/client from them. The comment on
// a field is what kubectl explain shows. The files *.patch.yaml add to the CRDs what no marker can say.
//
// +groupName=muster.dev
// +groupGoName=Muster
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
package v1alpha1
