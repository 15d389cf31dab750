// Package client has the generated clientset, informers and listers of the group muster.dev, in the folders below it.
//
// A typed list or watch fails as a whole if one object cannot be decoded, and the schemas admit a few such objects,
// such as a Queue with a duration of more than 292 years. So Muster lists and watches through the dynamic client, and
// decodes each object by itself.
package client
