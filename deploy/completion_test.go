//go:build deploy

package deploy

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
)

// The scripts that press Tab after the line in $LINE, and print what is offered.
const (
	bashTab = `source /usr/share/bash-completion/bash_completion
		source <(logplayer completion bash)
		read -ra COMP_WORDS <<<"$LINE"
		[[ $LINE == *' ' ]] && COMP_WORDS+=('')
		COMP_LINE=$LINE COMP_POINT=${#LINE} COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
		read -r function < <(complete -p logplayer | sed 's/.*-F \([^ ]*\).*/\1/')
		$function 2>/dev/null
		printf '%s\n' "${COMPREPLY[@]}"`
	fishTab = `logplayer completion fish | source; complete --do-complete "$LINE"`
)

func TestCompletion(t *testing.T) {
	daemon := daemontest.Start(t, `targets:
  - {name: kv-1, url: "bolt://./1"}
  - {name: kv-0, url: "bolt://./0"}
  - {name: "kv\nsplit", url: "bolt://./2"}
  - {name: "x$(>ran)", url: "bolt://./3"}`)
	silent := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	home := t.TempDir()
	env := []string{"HOME=" + home, "XDG_CONFIG_HOME=" + home, "XDG_DATA_HOME=" + home, "PATH=" + scratch + ":" + os.Getenv("PATH"), "LOGPLAYER_ADDR=" + daemon.Config.Listen}

	for _, shell := range [][]string{{"bash", "--norc", "-c", bashTab}, {"fish", "--no-config", "-c", fishTab}} {
		t.Run(shell[0], func(t *testing.T) {
			tab := func(line string) string {
				cmd := command(append(env, "LINE=logplayer "+line), shell...)
				cmd.Dir = home
				var words []string
				for offer := range strings.Lines(strings.TrimSpace(succeed(t, cmd))) {
					words = append(words, strings.Fields(offer)[0]) // a description may follow
				}
				return strings.Join(words, " ")
			}
			check.Equal(t, tab("vers"), "version")
			check.Equal(t, tab("wait --tim"), "--timeout")
			check.Equal(t, tab("wait --target k"), "kv-0 kv-1")
			check.Equal(t, tab("verify --target kv-0 --target kv-1"), "kv-1")
			check.Equal(t, tab("dump --target k"), "kv-0 kv-1")
			check.Equal(t, tab("target pause k"), "kv-0 kv-1")
			check.Equal(t, tab("target skip kv-0 k"), "")
			check.Equal(t, tab("serve --target k"), "")
			check.Equal(t, tab("wait --addr "+silent.Addr().String()+" --target k"), "")
			check.Contains(t, tab("wait --target x"), "ran")
			check.Contains(t, tab("wait --target "), "kv-0", "ran")
			_, err := os.Stat(home + "/ran")
			check.Error(t, err, "no such file")
		})
	}
	t.Run("zsh", func(t *testing.T) {
		const load = `autoload -U compinit; compinit -D -u; source <(logplayer completion zsh); print $_comps[logplayer]`
		check.Equal(t, succeed(t, command(env, "zsh", "-f", "-c", load)), "_logplayer\n")
	})
	t.Run("unknown shell", func(t *testing.T) {
		for _, line := range [][]string{{binary, "completion"}, {binary, "completion", "csh"}} {
			_, err := output(command(nil, line...))
			check.Error(t, err, "exit status 2")
		}
	})
}
