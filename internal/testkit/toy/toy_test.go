// Package toy shows that a connector needs one folder and one line of the table, and no other change.
package toy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/ops/doctor"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	"github.com/logplayer/logplayer/internal/testkit/toy/spool"
	"github.com/logplayer/logplayer/internal/testkit/toy/tally"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func TestMain(m *testing.M) {
	all.Connectors["spool"] = connector.Connector{Form: "spool://DIR", Source: spool.Connector}
	all.Connectors["tally"] = connector.Connector{Form: "tally://DIR", Target: tally.Connector}
	goleak.VerifyTestMain(m)
}

// A rig has the folders in and out, and a config that leads from one to the other.
type rig struct {
	*testing.T
	in, out string
}

func newRig(t *testing.T) rig { return rig{t, t.TempDir(), t.TempDir()} }

func (r rig) yaml(targetKeys string) string {
	return fmt.Sprintf("listen: 127.0.0.1:0\nsources: [{name: drop, url: 'spool://%s', table: items}]\ntargets: [{name: count, url: 'tally://%s', %s}]", r.in, r.out, targetKeys)
}

func (r rig) parse(yaml string) (config.Config, error) {
	return config.Parse(strings.NewReader(yaml), r.TempDir(), all.Connectors)
}

func (r rig) start(yaml string) (*daemontest.Daemon, pb.AdminClient) {
	d := daemontest.Start(r.T, yaml)
	conn := check.Must(rpc.Dial(d.Config.Listen))
	r.Cleanup(func() { conn.Close() })
	return d, pb.NewAdminClient(conn)
}

func (r rig) wait(admin pb.AdminClient) error {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	_, err := admin.Wait(ctx, &pb.WaitRequest{Sources: []string{"drop"}}, grpc.WaitForReady(true))
	return err
}

func (r rig) puts() int { return check.Must(tally.Read(r.out, "main")).Puts }

func TestTheConfigKnowsTheirKeys(t *testing.T) {
	r := newRig(t)
	for yaml, want := range map[string]string{
		r.yaml("max: none"):                      `line 3: max: "none" is not a whole number`,
		r.yaml("max: 1"):                         "line 3: a max of 1",
		r.yaml("table: a"):                       `unknown key "table". The keys here are hold, max, name,`,
		"targets: [{name: a, url: 'spool://a'}]": "or tally://DIR",
		"sources: [{name: a, url: 'tally://a'}]": "or spool://DIR",
	} {
		_, err := r.parse(yaml)
		check.Error(t, err, want)
	}
}

func TestDoctorRunsTheirChecks(t *testing.T) {
	r := newRig(t)
	examine := func() (lines string) {
		for _, f := range doctor.Examine(t.Context(), check.Must(r.parse(r.yaml("")))) {
			lines += fmt.Sprintln(f.Level, f.Subject, f.Text, f.Remedy)
		}
		return lines
	}
	check.Contains(t, examine(), "ok source drop "+r.in+" is there", "ok target count")
	check.OK(t, errors.Join(os.Remove(r.in), os.Remove(r.out)))
	check.Contains(t, examine(), "fault source drop", "fault target count", "Make the folder "+r.out)
}

func TestRowsArriveOnceThroughAReloadAndARestart(t *testing.T) {
	r := newRig(t)
	d, admin := r.start(r.yaml("max: 2"))
	check.OK(t, spool.Write(r.in, 1, `{"id":1}`, `{"id":2}`))
	check.OK(t, r.wait(admin))
	check.Equal(t, r.puts(), 2)

	check.OK(t, spool.Write(r.in, 2, `{"id":3}`))
	check.Error(t, r.wait(admin), "pass its max of 2")
	check.Equal(t, check.Must(admin.Status(t.Context(), &pb.StatusRequest{})).GetTargets()[0].GetRemedy(), "Raise `max`")
	d.Config.Targets = check.Must(r.parse(r.yaml("max: 9"))).Targets
	check.Equal(t, check.Must(admin.Reload(t.Context(), &pb.ReloadRequest{})).GetChanged(), []string{"count"})
	check.OK(t, r.wait(admin))

	d.Restart(t)
	check.OK(t, spool.Write(r.in, 3, `{"id":4}`))
	check.OK(t, r.wait(admin))
	check.Equal(t, r.puts(), 4)
}

func TestStatusShowsTheirStatesAndRemedies(t *testing.T) {
	r := newRig(t)
	_, admin := r.start(r.yaml(""))
	status := func() *pb.StatusResponse { return check.Must(admin.Status(t.Context(), &pb.StatusRequest{})) }
	check.OK(t, r.wait(admin))
	source := status().GetSources()[0]
	check.Equal(t, []string{source.GetUrl(), source.GetState(), source.GetTables()[0].GetName()}, []string{"spool://" + r.in, "live", "items"})

	check.OK(t, spool.Write(r.in, 1, "{"))
	check.Error(t, r.wait(admin), "halted: line 1 of file 1")
	// The wait has had the source tried again, and it is live until that try comes to the line.
	check.Eventually(t, time.Minute, "the source's remedy", func() bool { return status().GetSources()[0].GetRemedy() == "Correct that line" })

	check.Eventually(t, time.Minute, "the target's advice", func() bool {
		isGone := os.RemoveAll(r.out) == nil // which fails if the target is writing there
		return isGone && status().GetTargets()[0].GetAdvice() == "Make the folder "+r.out
	})
}
