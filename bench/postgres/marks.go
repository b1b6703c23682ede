package postgres

import (
	"context"
	"fmt"
	"strconv"
)

// A mark is a numbered row that the source commits and a target announces. PostgreSQL sends a
// notification once its transaction is visible, so every system is watched alike, with no polling.
const (
	marksTable = "CREATE TABLE marks (number bigint PRIMARY KEY)"
	announce   = `
		CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN PERFORM pg_notify('marks', NEW.number::text); RETURN NULL; END $$;
		CREATE TRIGGER announce AFTER INSERT ON marks FOR EACH ROW EXECUTE FUNCTION announce();
		ALTER TABLE marks ENABLE ALWAYS TRIGGER announce;
		LISTEN marks`
)

// mark commits the next mark, durably.
func (g *rig) mark(ctx context.Context) error {
	g.marks++
	_, err := g.source.conn.Exec(ctx, "INSERT INTO marks VALUES ($1)", g.marks)
	return err
}

// awaitMark returns once the target has announced every mark up to a number, each once and in order.
func (f *follower) awaitMark(ctx context.Context, number int) error {
	for f.marks < number {
		n, err := f.target.conn.WaitForNotification(ctx)
		if err != nil {
			return fmt.Errorf("waiting for mark %d: %w", number, err)
		}
		f.marks++
		if n.Payload != strconv.Itoa(f.marks) {
			return fmt.Errorf("mark %s came in place of %d", n.Payload, f.marks)
		}
	}
	return nil
}
