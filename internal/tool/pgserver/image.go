package pgserver

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
)

// An Image is the data folder of a new server, as a tar archive.
type Image []byte

// NewImage runs initdb.
func NewImage(ctx context.Context) (Image, error) {
	s, err := New(ctx, "")
	if err != nil {
		return nil, err
	}
	var image Image
	err = s.Stop(ctx, Fast)
	if err == nil {
		image, err = exec.CommandContext(ctx, "tar", "-C", s.Dir, "-c", "data").Output()
	}
	return image, errors.Join(err, s.Remove())
}

// Start is New from the image. The archive keeps the files' owner.
func (i Image) Start(ctx context.Context, settings ...string) (*Server, error) {
	return create(ctx, "", settings, func(s *Server) *exec.Cmd {
		unpack := exec.CommandContext(ctx, "tar", "-C", s.Dir, "-x")
		unpack.Stdin = bytes.NewReader(i)
		return unpack
	})
}
