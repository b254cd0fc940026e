package tensorboard

import (
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// The field numbers of TensorBoard's Event message, and of those inside it.
const (
	eventWallTime    = 1
	eventStep        = 2
	eventFileVersion = 3
	eventSummary     = 5
	eventSessionLog  = 7

	summaryValue = 1
	valueTag     = 1
	valueSimple  = 2

	sessionStatus = 1
	statusStart   = 1 // the value of sessionStatus that discards the points from its step on
)

// fileVersion is the first version whose readers honour statusStart.
const fileVersion = "brain.Event:2"

// encodeEvent returns an Event whose content is in the given field.
func encodeEvent(at time.Time, step int, field protowire.Number, content []byte) []byte {
	b := protowire.AppendTag(nil, eventWallTime, protowire.Fixed64Type)
	b = protowire.AppendFixed64(b, math.Float64bits(float64(at.UnixMicro())/1e6))
	return appendBytes(appendVarint(b, eventStep, uint64(step)), field, content)
}

// appendScalar adds a value to the content of an eventSummary.
func appendScalar(summary []byte, tag string, value float64) []byte {
	b := appendBytes(nil, valueTag, []byte(tag))
	b = protowire.AppendTag(b, valueSimple, protowire.Fixed32Type)
	return appendBytes(summary, summaryValue, protowire.AppendFixed32(b, math.Float32bits(float32(value))))
}

func appendBytes(b []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), value)
}

func appendVarint(b []byte, field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), value)
}

// storedEvent is what a resumed run must know of an Event.
type storedEvent struct {
	step    int64
	restart bool
	tags    []string
}

func decodeEvent(data []byte) (e storedEvent) {
	eachField(data, func(field protowire.Number, number uint64, content []byte) {
		switch field {
		case eventStep:
			e.step = int64(number)
		case eventSessionLog:
			eachField(content, func(field protowire.Number, status uint64, _ []byte) {
				e.restart = e.restart || field == sessionStatus && status == statusStart
			})
		case eventSummary:
			eachField(content, func(_ protowire.Number, _ uint64, value []byte) {
				eachField(value, func(field protowire.Number, _ uint64, tag []byte) {
					if field == valueTag {
						e.tags = append(e.tags, string(tag))
					}
				})
			})
		}
	})
	return e
}

// eachField gives use the fields of a message that hold a varint or bytes, up to
// the first that is malformed.
func eachField(message []byte, use func(field protowire.Number, number uint64, content []byte)) {
	for len(message) > 0 {
		field, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return
		}
		_, _, tagSize := protowire.ConsumeTag(message)
		switch value := message[tagSize:size]; kind {
		case protowire.VarintType:
			number, _ := protowire.ConsumeVarint(value)
			use(field, number, nil)
		case protowire.BytesType:
			content, _ := protowire.ConsumeBytes(value)
			use(field, 0, content)
		}
		message = message[size:]
	}
}
