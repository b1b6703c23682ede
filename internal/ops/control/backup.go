package control

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/deliver/opstate"
	"github.com/logplayer/logplayer/internal/log/backend"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/storage/archive"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// maxStateInMemory is the largest operator state that is backed up without a temporary file. The disk may be full.
const maxStateInMemory = 4 << 20

func (a *Admin) BackUpData(request *pb.BackUpDataRequest, call pb.Admin_BackUpDataServer) error {
	if caller := secure.CallerOf(call.Context()); caller.Rights&secure.Read == 0 {
		return status.Errorf(codes.PermissionDenied,
			"a backup holds the data itself, so beside admin it needs the right read, which the token %q lacks", caller.Name)
	}
	send := func(piece []byte) error { return call.Send(&pb.BackUpDataResponse{Data: piece}) }
	if request.GetTarget() != "" {
		return a.backUpTarget(call.Context(), request.GetTarget(), send)
	}
	return a.backUp(send)
}

func (ctl *Controller) backUpTarget(ctx context.Context, name string, send func([]byte) error) error {
	t, err := ctl.player.Target(name)
	if err != nil {
		return Refused(err)
	}
	conn, err := t.Store.Connect()
	if err == nil {
		defer conn.Close()
		err = conn.BackUp(ctx, send)
	}
	if err != nil {
		return Refused(fmt.Errorf("target %s: %w", t.Name, rpc.Plain(err)))
	}
	return nil
}

// backUp copies the operator state before the log, so that no audit record in the backup is ahead of its log.
func (ctl *Controller) backUp(send func([]byte) error) error {
	state := stateCopy{dir: ctl.Setup().Data}
	defer state.close()
	switch err := ctl.operator.Copy(state.take); {
	case err != nil:
		return Refused(fmt.Errorf("cannot copy the operator state: %w", err))
	case ctl.keeper != nil:
		return ctl.keeper.BackUp(state.parts, send)
	case state.parts == nil:
		nothing := problem.Errorf("this daemon has no log of its own and no operator state")
		if relay, ok := ctl.log.(backend.Relay); ok {
			return Refused(nothing.Fix("To back up its log: logplayer backup FILE --addr %s", relay.Addr()))
		}
		return Refused(nothing)
	}
	return archive.Write(archive.Manifest{Kind: archive.Daemon}, state.parts, send)
}

// A stateCopy is a temporary copy of the operator state. Sending the state from its own file would make operators'
// actions wait for a slow client.
type stateCopy struct {
	dir   string
	parts []archive.Part // one, or none if there is no state
	spill *os.File       // already unlinked
}

func (c *stateCopy) take(size int64, content io.WriterTo) (err error) {
	if size <= maxStateInMemory {
		var b bytes.Buffer
		_, err = content.WriteTo(&b)
		c.parts = []archive.Part{archive.InMemory(opstate.FileName, b.Bytes())}
		return err
	}
	c.spill, err = os.CreateTemp(c.dir, "backup-")
	if err != nil {
		return err
	}
	if err := os.Remove(c.spill.Name()); err != nil {
		return err
	}
	c.parts = []archive.Part{{File: archive.File{Name: opstate.FileName, Size: size}, Copy: func(w io.Writer) error {
		_, err := io.Copy(w, io.NewSectionReader(c.spill, 0, size))
		return err
	}}}
	_, err = content.WriteTo(c.spill)
	return err
}

func (c *stateCopy) close() {
	if c.spill != nil {
		_ = c.spill.Close() // nothing in it is kept
	}
}
