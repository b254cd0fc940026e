package check

import "reflect"

// Nil reports whether v is nil, or holds a nil pointer or function.
func Nil(v any) bool {
	switch v := reflect.ValueOf(v); v.Kind() {
	case reflect.Invalid:
		return true
	case reflect.Pointer, reflect.Func:
		return v.IsNil()
	default:
		return false
	}
}
