// Package api is the gRPC API generated from proto/braid/v1, and the way that problems cross it.
package api

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"

	"braid/pkg/problem"
)

// NewProblem returns the message for p, or nil.
func NewProblem(p *problem.Error) *Problem {
	if p == nil {
		return nil
	}
	return &Problem{Code: p.Code, What: p.What, Fix: p.Fix, File: p.Place.File, Line: int32(p.Place.Line), Column: int32(p.Place.Column)}
}

// NewProblems returns a message for each problem.
func NewProblems(list problem.List) []*Problem {
	messages := make([]*Problem, len(list))
	for i, p := range list {
		messages[i] = NewProblem(p)
	}
	return messages
}

// Err is the inverse of NewProblem.
func (x *Problem) Err() *problem.Error {
	if x == nil {
		return nil
	}
	return &problem.Error{Code: x.Code, What: x.What, Fix: x.Fix, Place: problem.Place{File: x.File, Line: int(x.Line), Column: int(x.Column)}}
}

// ToStatus turns a handler's error into a gRPC status. Problems become
// FAILED_PRECONDITION with details, and faults that should pass UNAVAILABLE.
func ToStatus(err error) error {
	if problem.As(err) != nil {
		var details []protoadapt.MessageV1
		for _, p := range NewProblems(problem.All(err, "")) {
			details = append(details, p)
		}
		s, detailErr := status.New(codes.FailedPrecondition, err.Error()).WithDetails(details...)
		if detailErr != nil {
			return status.Error(codes.FailedPrecondition, err.Error())
		}
		return s.Err()
	}
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return status.FromContextError(err).Err()
	}
	return status.Error(codes.Unavailable, err.Error())
}

// FromStatus returns the problem.List that a call's error carries, or else the error itself.
func FromStatus(err error) error {
	var list problem.List
	for _, detail := range status.Convert(err).Details() {
		if p, ok := detail.(*Problem); ok {
			list = append(list, p.Err())
		}
	}
	if len(list) == 0 {
		return err
	}
	return list
}
