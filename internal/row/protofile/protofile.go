// Package protofile finds the message in a .proto file that gives a table its columns.
package protofile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
)

const maxFileBytes = 4 << 20

// Message returns a message of a file. If name is empty, it picks the only top-level message that
// no other message uses. Imports are looked up next to the file, in the folders, and in the working directory.
func Message(ctx context.Context, path, name string, folders []string) (protoreflect.MessageDescriptor, error) {
	if _, err := open(path); err != nil {
		return nil, err
	}
	resolver := &protocompile.SourceResolver{ImportPaths: slices.Concat([]string{filepath.Dir(path)}, folders, []string{"."}), Accessor: open}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver)}
	files, err := compiler.Compile(ctx, filepath.Base(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, problem.Errorf("%w", err).Fix("Name the folder that has it with --import-path")
	} else if err != nil {
		return nil, err
	}
	message, err := chooseMessage(files[0], name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return message, nil
}

func open(path string) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if len(text) > maxFileBytes {
		err = fmt.Errorf("%s is over the limit of %s", path, limit.Size(maxFileBytes))
	}
	return io.NopCloser(strings.NewReader(string(text))), err
}

func chooseMessage(file protoreflect.FileDescriptor, name string) (protoreflect.MessageDescriptor, error) {
	all := allMessages(file.Messages())
	var names []string
	nested := map[protoreflect.MessageDescriptor]bool{}
	for _, m := range all {
		for i := range m.Fields().Len() {
			if inner := m.Fields().Get(i).Message(); inner != m {
				nested[inner] = true
			}
		}
	}
	candidates := slices.DeleteFunc(all, func(m protoreflect.MessageDescriptor) bool {
		if !m.IsMapEntry() {
			names = append(names, string(m.FullName()))
		}
		if name == "" {
			return nested[m] || m.Parent() != file
		}
		return string(m.FullName()) != name && string(m.FullName()) != string(file.Package())+"."+name
	})
	switch {
	case len(candidates) == 1:
		return candidates[0], nil
	case len(names) == 0:
		return nil, errors.New("it defines no message")
	}
	return nil, fmt.Errorf("choose one of its messages with --message: %s", strings.Join(names, ", "))
}

func allMessages(messages protoreflect.MessageDescriptors) (all []protoreflect.MessageDescriptor) {
	for i := range messages.Len() {
		all = append(append(all, messages.Get(i)), allMessages(messages.Get(i).Messages())...)
	}
	return all
}
