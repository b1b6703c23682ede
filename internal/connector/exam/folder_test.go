package exam

import (
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestAFolderOfAnotherUserIsNoticed(t *testing.T) {
	var found []Finding
	report := Report{"it", &found}
	checkOwner(report, "data", 0, 1000)
	check.Equal(t, found, nil)
	checkOwner(report, "data", 1000, 0)
	check.Equal(t, found[0].Level, Warning)
	check.Contains(t, found[0].Text+found[0].Remedy, "data belongs to user 1000", "sudo -u '#1000'")
}
