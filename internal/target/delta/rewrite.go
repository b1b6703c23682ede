package delta

import (
	"context"
	"maps"
	"slices"
	"time"
)

// A rewrite replaces the table's files for the retypings of one span, in that span's commit. It holds one file in
// memory at a time.
//
// It outlasts a try that fails, since a large table may take longer than the player waits for an answer. So it never
// deletes what it has staged. Files that end up in no commit are left to deleteOrphans.
type rewrite struct {
	staged *stagedFiles
	done   map[rewriteKey]*add

	// These are of the present try.
	files []*add
	steps []*retyping
}

type rewriteKey struct{ path, step string }

// beginRewrite goes on with an earlier rewrite, which may be nil, if its files can still be committed.
func (t *table) beginRewrite(fence string, earlier *rewrite) *rewrite {
	r := earlier
	if r == nil || r.staged.fence != fence || !r.staged.canCommit(t.snapshot) {
		r = &rewrite{staged: t.beginStaging(fence), done: map[rewriteKey]*add{}}
	}
	r.files, r.steps = slices.Collect(maps.Values(t.files)), nil
	return r
}

// add stages the table's files as they are after one more retyping.
func (r *rewrite) add(ctx context.Context, step *retyping) error {
	r.steps = append(r.steps, step)
	_, err := r.actions(ctx, r.files)
	return err
}

// actions returns the actions that replace the files. It first rewrites any that it has not seen, since other writers
// and compaction go on meanwhile.
func (r *rewrite) actions(ctx context.Context, files []*add) (actions []action, err error) {
	for _, old := range files {
		next := old
		for _, step := range r.steps {
			key := rewriteKey{next.Path, step.String()}
			if r.done[key] == nil {
				if err := context.Cause(ctx); err != nil {
					return nil, err
				}
				// The rows are the same, so a streaming reader must not get them again.
				result, err := step.apply(ctx, next, r.staged, false)
				if err != nil {
					return nil, err
				}
				r.done[key] = result
			}
			next = r.done[key]
		}
		if next.Path != old.Path {
			added := *next
			added.Deleted = old.Deleted // the rows have kept their numbers
			actions = append(actions, old.removal(time.Now().UnixMilli(), false), action{Add: &added})
		}
	}
	return actions, nil
}
