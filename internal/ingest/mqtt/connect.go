package mqtt

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/logplayer/logplayer/internal/ingest/listen"
	"github.com/logplayer/logplayer/internal/log/writer"
)

var errTakenOver = refuse(takenOver, "another connection has come with the same client id")

// connect lets a client in, and queues its CONNACK. The client has a claim afterwards if its identity is set, even after an error.
func (c *client) connect(ctx context.Context, body []byte, interrupt func()) error {
	p, err := parseConnect(body)
	c.dialect = dialect{p.version, p.maxPacket, p.wantsNoReasons}
	if err != nil {
		return err
	}
	if err := c.admit(p); err != nil {
		return err
	}
	c.keepAlive, c.connected = seconds(p.keepAlive), time.Now()
	w := welcome{maxPacket: min(listen.MaxRequest, c.conn.Writer.MaxEntry())}
	if p.clientID == "" {
		w.assignedID = rand.Text()
		p.clientID, c.isAnonymous = w.assignedID, p.version == version311
	}
	expiry := min(p.sessionExpiry, maxExpiry)
	if p.version == version311 && !p.isClean {
		expiry = maxExpiry
	} else if expiry < p.sessionExpiry {
		w.expiry = expiry
	}
	if !c.takes(c.welcome(w)) {
		return refuse(packetTooLarge, "its Maximum Packet Size of %d leaves no room for a CONNACK", p.maxPacket)
	}
	who := identify(c.conn.Holder(p.token), p.clientID)
	if err := c.takeOver(ctx, who, interrupt); err != nil {
		return err
	}
	c.who = who
	receipt, err := c.openSession(ctx, p, expiry, &w)
	if err != nil {
		return err
	}
	c.isWelcome = true
	return c.conn.Answer(ctx, receipt, c.welcome(w))
}

// admit makes the checks that come before a CONNECT has any effect.
func (c *client) admit(p connect) error {
	if p.has(propAuthMethod) {
		return refuse(badAuthMethod, "it names an authentication method, and the daemon takes a token as the password")
	}
	if err := c.conn.LogIn(p.token); err != nil {
		return err
	}
	if p.clientID == "" && !p.isClean && p.version == version311 {
		return refuse(clientIDInvalid, "it asks for a lasting session, and has no client id")
	}
	if p.will != nil {
		if _, _, err := c.converter.transaction(p.will); err != nil {
			return fmt.Errorf("its will: %w", err)
		}
	}
	return nil
}

// openSession returns a receipt that covers all that earlier connections have appended. So once the CONNACK is out, whatever
// the session says of the log is durable.
func (c *client) openSession(ctx context.Context, p connect, expiry uint32, w *welcome) (receipt writer.Receipt, err error) {
	log := c.conn.Writer
	since := c.adopt(log)
	c.conn.Hold(c.session.place(c.who))
	c.conn.Hold(placeOfWill(c.who))
	c.session, err = decodeSession(log.SessionState(c.session.place(c.who).Name))
	if err != nil {
		return receipt, err
	}
	w.isPresent = !p.isClean && c.session.isAlive(time.Now(), since)
	if err := c.settleEarlierWill(ctx, w.isPresent); err != nil {
		return receipt, err
	}
	if !w.isPresent {
		c.session.startOver()
	}
	c.session.expiry, c.session.left, c.saved = expiry, 0, time.Now()
	receipt, err = c.store(ctx, c.session)
	if err != nil || p.will == nil {
		return receipt, err
	}
	stored := will{p.will, min(p.will.willDelay, expiry)}
	receipt, err = log.AppendInSession(ctx, placeOfWill(c.who), nil, replaceWith(stored.encode()))
	c.hasWill, c.willDelay = err == nil, p.will.willDelay
	return receipt, err
}

// settleEarlierWill appends the will of the client's last connection, unless this one has resumed the session in time.
func (c *client) settleEarlierWill(ctx context.Context, isResumed bool) (err error) {
	if isResumed && !c.isWillDue(c.who) {
		_, err = c.conn.Writer.EndSession(placeOfWill(c.who).Name)
	} else {
		err = c.converter.appendWill(ctx, c.who)
	}
	if isRefusal(err) {
		c.conn.Warn("a will is refused", err)
	} else if err != nil {
		return err
	}
	c.unscheduleWill(c.who)
	return nil
}

func (c *client) store(ctx context.Context, s session) (writer.Receipt, error) {
	if !s.isWorthKeeping() {
		return c.conn.Writer.EndSession(s.place(c.who).Name)
	}
	return c.conn.Writer.AppendInSession(ctx, s.place(c.who), nil, replaceWith(s.encode()))
}

// errLeft ends the reading of a client that has sent DISCONNECT.
var errLeft = errors.New("it has left")

func (c *client) disconnect(p disconnect) error {
	if p.has(propSessionExpiry) {
		if c.session.expiry == 0 && p.sessionExpiry != 0 {
			return refuse(protocolError, "its DISCONNECT has a session expiry interval, and its CONNECT had none")
		}
		c.session.expiry = min(p.sessionExpiry, maxExpiry)
	}
	c.withdrawsWill = p.code == success
	return errLeft
}

const closeTimeout = 5 * time.Second

// closeSession notes that the connection has ended, and gives up the claim.
func (c *client) closeSession(ctx context.Context) (receipt writer.Receipt, err error) {
	if c.who == "" {
		return receipt, nil
	}
	defer func() {
		c.unclaim(c.who)
		if c.hasWill && !c.withdrawsWill {
			select {
			case c.wake <- struct{}{}:
			default:
			}
		}
	}()
	if !c.isWelcome {
		return receipt, nil
	}
	log := c.conn.Writer
	if c.hasWill && !c.withdrawsWill {
		c.scheduleWill(c.who, seconds(min(c.willDelay, c.session.expiry)))
	} else if _, err := log.EndSession(placeOfWill(c.who).Name); err != nil {
		return receipt, err
	}
	// After a failed append, the session in memory has messages that the log lacks.
	stored, err := decodeSession(log.SessionState(c.session.place(c.who).Name))
	if err != nil {
		return receipt, err
	}
	stored.expiry, stored.left = c.session.expiry, time.Now().UnixMilli()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	return c.store(ctx, stored)
}
