package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/backup"
	"github.com/logplayer/logplayer/internal/opstate"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/secure"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// Operator state up to this size is backed up without writing to the disk, which may be full.
const smallState = 4 << 20

func (a *admin) BackUpData(request *pb.BackUpDataRequest, call pb.Admin_BackUpDataServer) error {
	if caller := secure.CallerOf(call.Context()); caller.Rights&secure.Read == 0 {
		return status.Errorf(codes.PermissionDenied, "a backup holds the data itself, so beside admin it needs the right read, which the token %q lacks", caller.Name)
	}
	send := func(piece []byte) error { return call.Send(&pb.BackUpDataResponse{Data: piece}) }
	if request.GetTarget() != "" {
		return a.backUpTarget(call.Context(), request.GetTarget(), send)
	}
	return a.backUp(send)
}

func (d *Daemon) backUpTarget(ctx context.Context, name string, send func([]byte) error) error {
	t, err := d.player.Target(name)
	if err != nil {
		return refused(err)
	}
	conn, err := t.Store.Connect()
	if err == nil {
		defer conn.Close()
		err = conn.BackUp(ctx, send)
	}
	if err != nil {
		return refused(fmt.Errorf("target %s: %w", t.Name, rpc.Plain(err)))
	}
	return nil
}

// backUp takes the operator state before the log, so that no audit record is ahead of the log.
func (d *Daemon) backUp(send func([]byte) error) error {
	state := stateCopy{dir: d.setup.Load().Data}
	defer state.close()
	switch err := d.state.Copy(state.take); {
	case err != nil:
		return refused(fmt.Errorf("cannot copy the operator state: %w", err))
	case d.embedded != nil:
		return d.embedded.BackUp(state.parts, send)
	case state.parts == nil && d.kafka != nil:
		return refused(errors.New("this daemon has no operator state, and its log is Kafka's to keep"))
	case state.parts == nil:
		return refused(fmt.Errorf("this daemon has no log of its own and no operator state. To back up its log: logplayer backup FILE --addr %s", d.setup.Load().Log.Addr))
	}
	return backup.Write(backup.Manifest{Kind: backup.Daemon}, state.parts, send)
}

// A stateCopy is the operator state, set aside. Sending it from its own file would make
// operators' actions wait for a slow client.
type stateCopy struct {
	dir   string
	parts []backup.Part // one, or none if there is no state
	spill *os.File      // nameless
}

func (c *stateCopy) take(size int64, content io.WriterTo) (err error) {
	if size <= smallState {
		var b bytes.Buffer
		_, err = content.WriteTo(&b)
		c.parts = []backup.Part{backup.InMemory(opstate.FileName, b.Bytes())}
		return err
	}
	if c.spill, err = os.CreateTemp(c.dir, "backup-"); err != nil {
		return err
	}
	if err := os.Remove(c.spill.Name()); err != nil {
		return err
	}
	c.parts = []backup.Part{{File: backup.File{Name: opstate.FileName, Size: size}, Copy: func(w io.Writer) error {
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
