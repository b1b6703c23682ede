package bucket

import (
	"context"
	"path"
)

// Under returns the bucket of the files in one of another's folders.
func Under(b Bucket, folder string) Bucket { return under{b, folder} }

type under struct {
	outer  Bucket
	folder string
}

func (u under) path(name string) string { return path.Join(u.folder, name) }

func (u under) Get(ctx context.Context, name string) ([]byte, error) {
	return u.outer.Get(ctx, u.path(name))
}

func (u under) GetRange(ctx context.Context, name string, offset, size int64) ([]byte, error) {
	return u.outer.GetRange(ctx, u.path(name), offset, size)
}

func (u under) Stat(ctx context.Context, name string) (File, error) {
	return u.outer.Stat(ctx, u.path(name))
}

func (u under) List(ctx context.Context, folder, prefix, after string) ([]File, error) {
	return u.outer.List(ctx, u.path(folder), prefix, after)
}

func (u under) Create(ctx context.Context, name string, data []byte) error {
	return u.outer.Create(ctx, u.path(name), data)
}

func (u under) Replace(ctx context.Context, name string, data []byte) error {
	return u.outer.Replace(ctx, u.path(name), data)
}

func (u under) Delete(ctx context.Context, name string) error {
	return u.outer.Delete(ctx, u.path(name))
}

func (u under) Sync(ctx context.Context, folder string) error {
	return u.outer.Sync(ctx, u.path(folder))
}

func (u under) RemoveTempFiles(ctx context.Context, folder string) error {
	return u.outer.RemoveTempFiles(ctx, u.path(folder))
}
