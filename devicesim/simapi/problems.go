package simapi

import (
	"errors"

	"qpacer/devicesim"
	"qpacer/rdma"
	"qpacer/wire"
)

// refusal turns a verb's errno into a problem. It leaves nil as it is.
func refusal(at devicesim.Endpoint, err error) error {
	errno, isErrno := errors.AsType[rdma.Errno](err)
	switch {
	case !isErrno:
		return err
	case errno == rdma.ENOENT:
		return wire.NotFound.Errorf("%s has no QP %d: its qps route lists them", at.Device, at.QPN)
	case errno == rdma.ENOMEM:
		return wire.Conflict.Errorf("%s has no room for another QP (%s): destroy one, or raise its limits in the fleet file", at.Device, errno)
	case errno == rdma.ETIME || errno == rdma.ENODEV:
		return wire.Unavailable.Errorf("%s does not answer (%s): clear its faults", at.Device, errno)
	}
	return wire.Conflict.Errorf("%s refused a step (%s), as another request changed the QP meanwhile: try again", at.Device, errno)
}

// invalid makes a problem of an error in a request.
func invalid(err error) error { return wire.InvalidRequest.Wrap(err) }

// detail is an error's sentence, without a problem's code.
func detail(err error) string {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem.Detail
	}
	return err.Error()
}
