package control

import (
	"errors"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func TestDropSuggestsAConfigOnlyForASourceThatHasLeftIt(t *testing.T) {
	standby := new(Controller)
	standby.setup.Store(&Setup{Config: config.Config{Sources: []source.Config{{Name: "shop"}}}})
	drop := func(name string) error {
		_, err := action{Controller: standby, ActRequest: &pb.ActRequest{Name: name}}.dropSource(t.Context())
		return err
	}

	err := drop("shop")
	if _, ok := errors.AsType[needsWriter](err); !ok || problem.Remedy(err) != "" {
		t.Errorf("a source that runs on the writer: %v", err)
	}
	if err := drop("gone"); !strings.Contains(problem.Remedy(err), "--config FILE") {
		t.Errorf("a source that has left the config: %v", err)
	}
}

func TestFailedReseedShowsItsOwnRemedy(t *testing.T) {
	failure := problem.Errorf("it has no source").Fix("Put that back")
	s := new(seeder)
	s.failure.Store(&failure)
	ctl := new(Controller)
	ctl.seeders.keepOnly(map[string]*seeder{"kv": s})

	status := &pb.TargetStatus{Name: "kv", Remedy: "That of an earlier error"}
	ctl.AddReseedStatus(status)
	if status.GetRemedy() != "Put that back" {
		t.Errorf("the error %q has the remedy %q", status.GetError(), status.GetRemedy())
	}
}
