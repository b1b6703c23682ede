//go:build kafka && postgres

package kafkatarget

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/kafkatest"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
)

// A shop is a database.
type shop struct {
	t   *testing.T
	url string
}

func newShop(t *testing.T, statements string) shop {
	s := shop{t, pgtest.Start(t, "fsync = off").URL("postgres")}
	s.sql(statements)
	return s
}

func (s shop) sql(statements string) string { s.t.Helper(); return pgtest.SQL(s.t, s.url, statements) }

type event struct {
	Op            string
	Before, After json.RawMessage
	Source        struct {
		DB  string
		LSN uint64
	}
}

// events describes the records of a topic that has Debezium's format without schemas.
func events(t *testing.T, topic string) (lines []string) {
	for _, r := range committed(t, topic) {
		if r.Value == nil {
			lines = append(lines, "tombstone "+string(r.Key))
			continue
		}
		var e event
		check.OK(t, json.Unmarshal(r.Value, &e))
		check.Equal(t, e.Source.DB == "postgres" && e.Source.LSN > 0 || e.Op == "t", true)
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %s %s", e.Op, e.Before, e.After, header(r, "logplayer.unconverted"))))
	}
	return lines
}

func TestEveryRecordArrivesOnceThroughKillsAndBesideATwin(t *testing.T) {
	t.Parallel()
	const rounds, each = 6, 5000
	s := newShop(t, "CREATE TABLE items (id int PRIMARY KEY)")
	targets := fmt.Sprintf("targets: [{name: plain, url: %q, partitions: 3}, {name: bus, url: %q, format: debezium}]", urlOf("kills"), urlOf("kills.{table}"))
	d := startDaemon(t, "sources: [{name: shop, url: %q}]\n%s", s.url, targets)
	d.wait()
	written := func() int64 {
		ends, _ := cluster.Admin.ListEndOffsets(t.Context(), "kills.items") // at first there is no topic
		return ends["kills.items"][0].Offset
	}
	var twin daemon
	for round := range rounds {
		if round == rounds/2 {
			twin = startDaemon(t, "log: {url: 'grpc://%s'}\n%s", d.Addr, targets)
		}
		before := max(written(), 0)
		s.sql(fmt.Sprintf("DO $$ BEGIN FOR i IN 0..4 LOOP INSERT INTO items SELECT %d + i * %d + generate_series(0, %[2]d - 1); COMMIT; END LOOP; END $$", round*each, each/5))
		check.Eventually(t, patience, "records, committed or not", func() bool { return written() > before+1 })
		if round == rounds-1 { // a zombie, which the twin replaces and which then wakes up
			twin.Signal(syscall.SIGSTOP)
			d.wait()
			twin.Signal(syscall.SIGCONT)
			continue
		}
		d.Kill()
		check.OK(t, d.Start(t.Context()))
	}
	s.sql(fmt.Sprintf("INSERT INTO items VALUES (%d)", rounds*each))
	d.wait()
	twin.run("wait --timeout " + patience.String())

	enveloped := committed(t, "kills.items")
	check.Equal(t, len(enveloped), rounds*each+1)
	for i, r := range enveloped {
		check.Contains(t, string(r.Value), fmt.Sprintf(`"after":{"id":%d}`, i))
	}
	t.Logf("%d offsets went to markers and aborted records", written()-int64(len(enveloped)))
	seen, last := map[int]bool{}, map[int32]int{0: -1, 1: -1, 2: -1}
	for _, r := range committed(t, "kills") {
		id := check.Must(strconv.Atoi(string(r.Key)))
		check.Equal(t, !seen[id] && id > last[r.Partition], true)
		seen[id], last[r.Partition] = true, id
	}
	check.Equal(t, len(seen), rounds*each+1)
}

func TestCopiesMigrationsAndRemedies(t *testing.T) {
	t.Parallel()
	s := newShop(t, `CREATE TABLE items (id int PRIMARY KEY, secret text, n numeric); ALTER TABLE items REPLICA IDENTITY FULL; INSERT INTO items VALUES (1, 'sesame', NULL);
		CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (a int, b int);
		CREATE TABLE odd (id int PRIMARY KEY, name name, box box, pair pair, moods mood[], rounded numeric(5, -2), grid int[], n numeric(4, 1)); ALTER TABLE odd REPLICA IDENTITY FULL`)
	d := startDaemon(t, "sources: [{name: shop, url: %q, tables: [odd, {name: items, omit: [secret], where: 'id < 100'}]}]\n"+
		"targets: [{name: bus, url: %q, format: debezium, schemas: false}]", s.url, urlOf("life.{table}"))
	seen := 0
	expect := func(statements string, lines ...string) {
		t.Helper()
		s.sql(statements)
		d.wait()
		all := events(t, "life.items")
		check.Equal(t, all[seen:], lines)
		seen = len(all)
	}
	expect("SELECT", `r null {"id":1,"n":null}`)
	expect("INSERT INTO items VALUES (100, 'sesame', 7); UPDATE items SET id = 2, n = NULL WHERE id = 100; UPDATE items SET secret = 'open' WHERE id = 2; UPDATE items SET id = 100 WHERE id = 2",
		`c null {"id":2,"n":null}`, `u {"id":2,"n":null} {"id":2,"n":null}`, `d {"id":2,"n":null} null`, `tombstone {"id":2}`)
	expect("ALTER TABLE items ALTER n TYPE bool USING true", "t null null", `r null {"id":1,"n":true}`)

	s.sql(`INSERT INTO odd VALUES (1, 'a', '(1,1),(0,0)', '(1,2)', '{sad,NULL}', 12300, '{{1},{2}}', 'NaN')`)
	d.wait()
	check.Equal(t, events(t, "life.odd"), []string{
		`c null {"id":1,"name":"a","box":"(1,1),(0,0)","pair":"(1,2)","moods":["sad",null],"rounded":"ew==","grid":null,"n":null} {"grid":"{{1},{2}}","n":"NaN"}`,
	})
	check.Contains(t, d.doctor(), "Kafka has one replica of topic life.items and 2 more")

	deleteTopic(t, "life.items")
	check.Contains(t, d.doctor(), "it has written topic life.items, which Kafka no longer has")
	createTopic(t, "life.items", 1, "max.message.bytes", "6000")
	d.awaitStatus("topic life.items was deleted and made again")
	check.Contains(t, d.doctor(), "it would halt: topic life.items was deleted", "an entry may be larger than a record of topic life.items")
	d.run("target reseed bus --yes")
	seen = 0
	expect("SELECT", "t null null", `r null {"id":1,"n":true}`)

	setConfig(t, "life.odd", "max.message.bytes", "500") // which the daemon learns only from the broker's refusal
	s.sql("INSERT INTO odd (id, grid) VALUES (2, array_fill(1, ARRAY[100000]))")
	d.awaitStatus("Raise that topic's max.message.bytes")
	d.awaitStatus("it rejected entry")
	setConfig(t, "life.odd", "max.message.bytes", "1000000")
	check.Eventually(t, patience, "the large record", func() bool { return len(committed(t, "life.odd")) == 4 })
}

func TestATruncateThatCouldBeOvertakenNeedsAChoice(t *testing.T) {
	t.Parallel()
	s := newShop(t, "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)")
	d := startDaemon(t, "sources: [{name: shop, url: %q}]\ntargets: [{name: bus, url: %q, format: debezium, schemas: false, partitions: 3}]", s.url, urlOf("wide.{table}"))
	d.wait()
	s.sql("ALTER TABLE t ALTER n TYPE bigint USING n * 100")
	d.awaitStatus("`truncates: false`")
	check.Equal(t, len(committed(t, "wide.t")), 2)

	config := strings.Replace(string(check.Must(os.ReadFile(d.config))), "partitions: 3", "partitions: 3, truncates: false", 1)
	check.OK(t, os.WriteFile(d.config, []byte(config), 0o600))
	d.run("reload")
	check.Eventually(t, patience, "the copy's rows", func() bool { return len(committed(t, "wide.t")) == 4 })
}

func TestDoctorNamesABrokerThatIsDownAndTablesThatCollide(t *testing.T) {
	t.Parallel()
	s := newShop(t, `CREATE TABLE "a b" (id int PRIMARY KEY); CREATE TABLE a_b (id int PRIMARY KEY)`)
	d, down := daemon{config: filepath.Join(t.TempDir(), "logplayer.yaml")}, check.Must(proc.FreeAddrs(1))[0]
	check.OK(t, os.WriteFile(d.config, fmt.Appendf(nil, "listen: 127.0.0.1:0\nsources: [{name: shop, url: %q, tables: [a b, a_b]}]\n"+
		"targets: [{name: bus, url: %q}, {name: down, url: 'kafka://%s/t'}, {name: wide, url: %q, replicas: 3}]", s.url, urlOf("doctor.{table}"), down, urlOf("wide")), 0o600))
	check.Contains(t, d.doctor(), "would be doctor.a_b, which is that of table", "it will make topic doctor.a_b and 1 more",
		"Kafka at "+down, "Check the brokers' addresses", "cannot make topic wide with 3 replicas")
	check.Equal(t, exists(t, "doctor.a_b"), false)
}

// A resource that has any ACL allows nothing else.
func TestItNeedsJustTheRightsThatThePageLists(t *testing.T) {
	t.Parallel()
	allow := func(resource *kadm.ACLBuilder, operations ...kadm.ACLOperation) {
		resource.ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:ANONYMOUS").AllowHosts().Operations(operations...)
		for _, created := range check.Must(cluster.Admin.CreateACLs(t.Context(), resource)) {
			check.OK(t, created.Err)
		}
	}
	const state = "logplayer-target-guarded"
	createTopic(t, "guarded", 1)
	allow(kadm.NewACLs().TransactionalIDs(state+"/main"), kadm.OpWrite)
	allow(kadm.NewACLs().Topics(state), kadm.OpWrite, kadm.OpRead, kadm.OpDescribeConfigs, kadm.OpCreate)
	allow(kadm.NewACLs().Topics("guarded"), kadm.OpDescribe, kadm.OpDescribeConfigs)
	d := startDaemon(t, "targets: [{name: bus, url: %q}]", urlOf("guarded"))
	check.Contains(t, d.doctor(), "cannot write topic guarded", "Grant its user that right")
	appending := exec.Command(binary, "append", "--addr", d.Addr)
	appending.Stdin = strings.NewReader(`{"table":"t","key":"k","value":1}`)
	check.OK(t, appending.Run())
	d.awaitStatus("topic guarded: TOPIC_AUTHORIZATION_FAILED")
	allow(kadm.NewACLs().Topics("guarded"), kadm.OpWrite)
	d.run("wait --timeout " + patience.String())
	allow(kadm.NewACLs().Topics("guarded"), kadm.OpRead)
	check.Equal(t, plain(t, "guarded"), []string{"put t 'k' '1'"})
}

func TestThePage(t *testing.T) {
	t.Parallel()
	s := newShop(t, "CREATE TABLE orders (id int PRIMARY KEY, total numeric(8, 2))")
	page := strings.NewReplacer("postgres://app@db/shop", s.url, "kafka-0:9092", cluster.Addrs()).Replace(string(check.Must(os.ReadFile("../../docs/kafka-target.md"))))
	blocks := regexp.MustCompile("(?s)```\\w*\n(.*?)```").FindAllStringSubmatch(page, 3)
	d := startDaemon(t, "%s", blocks[0][1])
	programs := fmt.Sprintf("set -e\nlogplayer() { '%s' \"$@\" --addr %s >&2; }\npsql() { '%s/psql' \"$@\" >&2; }\nkafka-console-consumer.sh() { '%s' \"$@\"; }\n",
		binary, d.Addr, check.Must(pgserver.Bin()), strings.Join(kafkatest.Java(nil, "org.apache.kafka.tools.consumer.ConsoleConsumer"), "' '"))
	d.wait()
	cmd, said := exec.CommandContext(t.Context(), "bash", "-c", programs+blocks[1][1]), new(strings.Builder)
	cmd.Stderr = said
	output, err := cmd.Output()
	if err != nil {
		t.Fatal(err, said)
	}
	check.Equal(t, string(output), blocks[2][1])
}
