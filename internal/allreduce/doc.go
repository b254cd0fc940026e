// Package allreduce joins the open windows of a job's processes. Each sends:
//
//  1. a header: what it accumulates, and its window's counts (header.go);
//  2. a manifest: which parameters have a dense sum, and which rows the others
//     have (manifest.go);
//  3. the values of those rows, to every process (join.go);
//  4. the dense sums, in rounds of bounded size (dense.go).
//
// Every process sees all headers and manifests, and decides from them alone. So
// they all make the same exchanges, or all refuse before anything has changed.
package allreduce
