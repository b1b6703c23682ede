// Package descriptor encodes the type of a protobuf message. Producers and the log share it, so that they encode a
// type alike.
package descriptor

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Files returns the files that describe a message, as a FileDescriptorSet. Comments are left out, so that editing
// one does not create a new schema.
func Files(message protoreflect.MessageDescriptor) []byte {
	var set descriptorpb.FileDescriptorSet
	seen := map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if seen[file.Path()] {
			return
		}
		seen[file.Path()] = true
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i))
		}
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
		set.File[len(set.File)-1].SourceCodeInfo = nil
	}
	add(message.ParentFile())
	b, _ := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(&set) // cannot fail, since proto2 strings need not be UTF-8
	return b
}
