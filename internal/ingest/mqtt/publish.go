package mqtt

import (
	"cmp"
	"context"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/span"
)

// A batch is the outcome of packets that have arrived together. They share one write of the session's state.
type batch struct {
	transactions []span.Transaction
	size         int
	tally        writer.Tally
	answers      []byte
	// hasChangedSession means that the answers depend on a state that the log lacks.
	hasChangedSession bool
}

// maxBatch is small, since the daemon's byte budget does not count a batch once its packets have been read.
const maxBatch = 16 << 10

func (b *batch) isFull() bool { return b.size+len(b.answers) >= maxBatch }

// flush appends the batch, and queues its answers for after the sync. The connection must end if it fails.
func (c *client) flush(ctx context.Context) (err error) {
	b := c.batch
	c.batch = batch{}
	if len(b.transactions) == 0 && len(b.answers) == 0 {
		return nil
	}
	var receipt writer.Receipt
	log, now := c.conn.Writer, time.Now()
	if !c.isAnonymous && (b.hasChangedSession || c.session.isWorthKeeping() && now.Sub(c.saved) > refreshAfter) {
		if now.Sub(c.connected) > resendWindow {
			c.session.forgetInherited()
		}
		c.saved = now
		receipt, err = log.AppendInSession(ctx, c.session.place(c.who), b.transactions, replaceWith(c.session.encode()))
	} else if len(b.transactions) > 0 {
		receipt, err = log.AppendInSession(ctx, writer.Session{}, b.transactions, nil)
	}
	if err != nil {
		return err
	}
	log.Count(b.tally, 0)
	return c.conn.Answer(ctx, receipt, b.answers)
}

func (c *client) publish(p *publish) (err error) {
	if err := c.aliases.resolve(&p.publication); err != nil {
		return err
	}
	head := byte(headPubAck)
	switch {
	case p.qos < 2:
		err = c.add(&p.publication)
	case c.overflowed.IsZero() && (c.session.isPending(p.id) || c.session.makeRoom()):
		head, err = headPubRec, c.addOnce(p)
	default:
		c.overflowed = cmp.Or(c.overflowed, time.Now())
		return nil
	}
	// Where there is no answer that could tell of a refusal, only the end of the connection can.
	if err != nil && (!isRefusal(err) || p.qos == 0 || c.version != version5) {
		return err
	}
	why := reasonString(err)
	if err != nil {
		c.conn.Warn("a message is refused", err)
	}
	if err != nil && p.qos == 2 {
		if c.refused == nil || len(c.refused) >= receiveMaximum {
			c.refused = map[uint16]string{}
		}
		c.refused[p.id] = why
	}
	if p.qos > 0 {
		c.batch.answers = c.appendAck(c.batch.answers, head, p.id, reasonOf(err, unspecified), why)
	}
	return nil
}

func (c *client) add(p *publication) error {
	t, tally, err := c.converter.transaction(p)
	if err != nil {
		return err
	}
	c.batch.transactions, c.batch.tally = append(c.batch.transactions, t), append(c.batch.tally, tally...)
	c.batch.size += len(t.Bytes())
	return nil
}

// addOnce adds a message of QoS 2, unless the log has it. A resend is not checked again, since its table may have changed.
func (c *client) addOnce(p *publish) error {
	fingerprint := p.fingerprint()
	isResend := c.session.has(p.id, fingerprint, p.isDup)
	if c.session.remove(p.id) {
		c.batch.hasChangedSession = true
	}
	delete(c.refused, p.id)
	if !isResend {
		if err := c.add(&p.publication); err != nil {
			return err
		}
	}
	c.session.pending = append(c.session.pending, pending{id: p.id, fingerprint: fingerprint})
	c.batch.hasChangedSession, c.lastReceived = true, p.id
	return nil
}

// overflowTimeout is how long a connection that has overflowed may take over its PUBRELs.
const overflowTimeout = time.Minute

// checkOverflow ends a connection that has sent more messages of QoS 2 than can be pending. Those were neither appended nor
// answered, so the client sends them again on its next connection.
//
// It first lets the client release the others. Paho for Python sends its whole backlog on reconnecting, and if that was cut
// short at once, it would never get to read an answer.
func (c *client) checkOverflow() error {
	if c.overflowed.IsZero() || c.session.isPending(c.lastReceived) && time.Since(c.overflowed) < overflowTimeout {
		return nil
	}
	return refusal{receiveMaximumExceeded, problem.Errorf("it has had over %d messages of QoS 2 in flight, and must send the rest again", maxPending).
		Fix("Limit the client's messages in flight to %d", receiveMaximum)}
}

// release answers a PUBREL. Paho for Python sends one even for a message that was refused, and shows its user only the
// PUBCOMP, so that repeats the reason.
func (c *client) release(id uint16) {
	code := idNotFound
	if c.session.remove(id) {
		code, c.batch.hasChangedSession = success, true
	}
	c.batch.answers = c.appendAck(c.batch.answers, headPubComp, id, code, c.refused[id])
	delete(c.refused, id)
}

const (
	maxAliases = 256
	// maxAliasBytes bounds the topics of a connection's aliases together.
	maxAliasBytes = 64 << 10
)

// aliases are the topics that a connection has given numbers.
type aliases struct {
	topics map[uint16]string
	bytes  int
}

// resolve gives a publication its alias's topic, or the alias its topic.
func (a *aliases) resolve(p *publication) error {
	known := a.topics[p.topicAlias]
	switch {
	case !p.has(propTopicAlias):
	case p.topicAlias == 0 || p.topicAlias > maxAliases:
		return refuse(aliasInvalid, "the topic alias %d is not between 1 and %d", p.topicAlias, maxAliases)
	case p.topic == "" && known == "":
		return refuse(protocolError, "the topic alias %d has not been set on this connection", p.topicAlias)
	case p.topic == "":
		p.topic = known
	case a.bytes+len(p.topic)-len(known) > maxAliasBytes:
		return refuse(quotaExceeded, "the topics of its aliases are over the limit of %s", limit.Size(maxAliasBytes))
	default:
		if a.topics == nil {
			a.topics = map[uint16]string{}
		}
		a.topics[p.topicAlias], a.bytes = p.topic, a.bytes+len(p.topic)-len(known)
	}
	return nil
}
