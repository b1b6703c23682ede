package postgres

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

//go:embed types.sql
var typesSQL string

// firstUserOID is the first that initdb has not used.
const firstUserOID = 16384

// A catalogType is what types.sql finds. The one part of a domain is its base type, and that of an array its element.
type catalogType struct {
	Spelled, Cast string // the second implies no length
	Schema, Name  string
	Kind          string
	Modifier      int32
	Parts         []uint32
	Labels        []string
	Fields        string
	Extension     string
}

// types has some types and all that they are made of, by oid.
type types map[uint32]catalogType

func (c *catalog) types(ctx context.Context, cache *tableCache, oids []uint32) (types, error) {
	cache.mu.Lock()
	known := maps.Clone(cache.builtIn)
	cache.mu.Unlock()
	var missing []int64
	for _, oid := range oids {
		if _, ok := known[oid]; !ok {
			missing = append(missing, int64(oid))
		}
	}
	if missing == nil {
		return known, nil
	}
	if err := c.queryJSON(ctx, &known, typesSQL, missing); err != nil {
		return nil, err
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	for oid, t := range known {
		if oid < firstUserOID {
			cache.builtIn[oid] = t
		}
	}
	return known, nil
}

// A nativeType is all that a schema says of a column's type, so that a stored shape needs no catalog.
type nativeType struct {
	// Base is the type under any domain. Modifier is set if that gives it one.
	Base     string `json:"base"`
	Domain   string `json:"domain,omitempty"`
	Modifier *int32 `json:"modifier,omitempty"`
	// Enum is the oid of the enum that its values are, or that its arrays hold.
	Enum    uint32 `json:"enum,omitempty"`
	IsArray bool   `json:"is_array,omitempty"`
	// Needs are the types that a target must make for it, innermost first.
	Needs []neededType `json:"needs,omitempty"`
	// Inside changes with anything in the type but the labels of that enum.
	Inside uint64 `json:"inside,omitempty"`
}

type neededType struct {
	Schema    string `json:"schema"`
	Name      string `json:"name"`
	IsEnum    bool   `json:"is_enum,omitempty"`
	Base      string `json:"base,omitempty"`
	Modifier  int32  `json:"modifier,omitempty"`
	Extension string `json:"extension,omitempty"`
}

// base returns the type under any domains, and the modifier that those give it.
func (ts types) base(oid uint32) (base catalogType, modifier *int32) {
	base = ts[oid]
	for base.Kind == "d" {
		base, modifier = ts[base.Parts[0]], new(base.Modifier)
	}
	return base, modifier
}

func (ts types) native(oid uint32) (n nativeType, labels []string) {
	base, modifier := ts.base(oid)
	n = nativeType{Base: cmp.Or(base.Spelled, "text"), Modifier: modifier} // text is for a type that has been dropped since
	if modifier != nil {
		n.Domain = ts[oid].Spelled
	}
	if oid < firstUserOID {
		return n, nil
	}
	inside := xxhash.New()
	for t := ts[oid]; ; t = ts[oid] {
		fmt.Fprintln(inside, t.Spelled, t.Modifier)
		need := neededType{Schema: t.Schema, Name: t.Name, IsEnum: t.Kind == "e", Extension: t.Extension}
		if t.Kind == "d" {
			need.Base, need.Modifier = ts[t.Parts[0]].Spelled, t.Modifier
		}
		isArray := t.Kind == "b" && t.Parts != nil
		if oid >= firstUserOID && !isArray && (need.IsEnum || need.Base != "" || need.Extension != "") {
			n.Needs = slices.Insert(n.Needs, 0, need)
		}
		if need.IsEnum {
			n.Enum, labels = oid, t.Labels
		} else if t.Kind != "d" && !isArray {
			ts.digest(inside, oid)
		}
		if t.Kind != "d" && !isArray {
			n.Inside = inside.Sum64()
			return n, labels
		}
		n.IsArray, oid = n.IsArray || isArray, t.Parts[0]
	}
}

// digest writes all that the text of a type's values depends on.
func (ts types) digest(w io.Writer, oid uint32) {
	fmt.Fprintln(w, oid, ts[oid].Fields, ts[oid].Labels)
	for _, part := range ts[oid].Parts {
		ts.digest(w, part)
	}
}

// holdsMoney reports whether a type has money in it, and whether the log can be given the amounts. It can for money, an
// array of it, and domains over those.
func (ts types) holdsMoney(oid uint32) (holds, plain bool) {
	if base, _ := ts.base(oid); pg.IsMoney(base.Spelled) {
		return true, true
	}
	return slices.ContainsFunc(ts[oid].Parts, func(part uint32) bool {
		holds, _ := ts.holdsMoney(part)
		return holds
	}), false
}
