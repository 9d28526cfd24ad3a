// Package wire holds the REST API's resources and errors. It is light enough for any client to link.
//
// Start with [Policy], which users write, and [Plan], which says what a write will do. [Host], [Device] and
// [QP] describe the fleet. Every error is a [Problem], and every collection comes in pages, each a [List].
//
// The types are plain data, with no locks. Their comments are also the descriptions in the Swagger specification.
package wire
