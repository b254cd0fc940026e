package tensorboard

import (
	"maps"
	"math"
	"slices"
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

// encodeScalar returns a Value, of which an eventSummary holds a list.
func encodeScalar(tag string, value float64) []byte {
	b := appendBytes(nil, valueTag, []byte(tag))
	b = protowire.AppendTag(b, valueSimple, protowire.Fixed32Type)
	return protowire.AppendFixed32(b, math.Float32bits(float32(value)))
}

// encodeSummary returns the content of an eventSummary, from its Values by tag.
func encodeSummary(values map[string][]byte) (summary []byte) {
	for _, tag := range slices.Sorted(maps.Keys(values)) {
		summary = appendBytes(summary, summaryValue, values[tag])
	}
	return summary
}

func appendBytes(b []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), value)
}

func appendVarint(b []byte, field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), value)
}

// decodeEvent returns what a resumed run must know of an Event: its step, whether it
// is a restart, and its Values by tag.
func decodeEvent(data []byte) (step int64, restart bool, values map[string][]byte) {
	values = map[string][]byte{}
	eachField(data, func(field protowire.Number, number uint64, content []byte) {
		switch field {
		case eventStep:
			step = int64(number)
		case eventSessionLog:
			eachField(content, func(field protowire.Number, status uint64, _ []byte) {
				restart = restart || field == sessionStatus && status == statusStart
			})
		case eventSummary:
			eachField(content, func(_ protowire.Number, _ uint64, value []byte) {
				eachField(value, func(field protowire.Number, _ uint64, tag []byte) {
					if field == valueTag {
						values[string(tag)] = value
					}
				})
			})
		}
	})
	return step, restart, values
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
