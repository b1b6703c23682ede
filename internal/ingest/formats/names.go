package formats

import (
	"mime"
	"path/filepath"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// A Format is a way to write records.
type Format string

// The formats.
const (
	JSON    Format = "json"
	CSV     Format = "csv"
	TSV     Format = "tsv"
	Parquet Format = "parquet"
	Avro    Format = "avro"
)

var formatsByExtension = map[string]Format{
	"json": JSON, "jsonl": JSON, "ndjson": JSON, "csv": CSV, "tsv": TSV, "tab": TSV, "parquet": Parquet, "pq": Parquet, "avro": Avro,
}

const unpackFirst, saveAsCSV, saveAsParquet = "Unpack it first", "Save it as CSV in UTF-8", "Save it as Parquet"

// unsupportedExtensions has the remedies for files that would otherwise be refused as JSON that is not UTF-8.
var unsupportedExtensions = map[string]string{
	".xz": unpackFirst, ".zip": unpackFirst, ".7z": unpackFirst, ".tar": unpackFirst, ".tgz": unpackFirst,
	".xlsx": saveAsCSV, ".xls": saveAsCSV, ".ods": saveAsCSV, ".feather": saveAsParquet, ".arrow": saveAsParquet, ".orc": saveAsParquet,
}

var formatsByMediaType = map[string]Format{
	"text/csv": CSV, "application/csv": CSV, "text/tab-separated-values": TSV, "text/tsv": TSV,
	"application/vnd.apache.parquet": Parquet, "application/parquet": Parquet, "application/x-parquet": Parquet,
	"application/avro": Avro, "application/vnd.apache.avro": Avro, "application/x-avro": Avro, "avro/binary": Avro,
}

// OfFile returns the format and compression of a file. What the user has named, as in "csv" or "csv.gz", comes before
// the file's extensions. A file that says nothing is JSON.
func OfFile(path, named string) (Format, Compression, error) {
	format, compression := ofExtensions(filepath.Base(path))
	if named != "" {
		namedFormat, namedCompression := ofExtensions("." + named)
		if namedFormat == "" {
			return "", "", problem.Errorf("%.40q is not a format", named).
				Fix("Choose from json, csv, tsv, parquet and avro, and add .gz, .zst, .bz2, .lz4 or .br if it is compressed")
		}
		format = namedFormat
		if namedCompression != "" {
			compression = namedCompression
		}
	}
	if format == "" {
		extension := strings.ToLower(filepath.Ext(path))
		if remedy := unsupportedExtensions[extension]; remedy != "" {
			return "", "", problem.Errorf("%s is a %s file, which LogPlayer does not read", path, extension).Fix("%s", remedy)
		}
		format = JSON
	}
	return format, compression, nil
}

func ofExtensions(name string) (Format, Compression) {
	name = strings.ToLower(name)
	last := func() string { return strings.TrimPrefix(filepath.Ext(name), ".") }
	compression := compressionsByName[last()]
	if compression != "" {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	return formatsByExtension[last()], compression
}

// OfContentType returns the format of a body. Any type that is not known means JSON, since curl and many other clients
// send one of their own unless they are told otherwise.
func OfContentType(header string) Format {
	mediaType, _, _ := mime.ParseMediaType(header)
	if format, ok := formatsByMediaType[mediaType]; ok {
		return format
	}
	return JSON
}

// OfContentEncoding returns the compression of a body.
func OfContentEncoding(header string) (Compression, error) {
	name := strings.ToLower(header)
	if compression := compressionsByName[name]; compression != "" || name == "" || name == "identity" {
		return compression, nil
	}
	return "", problem.Errorf("the encoding %.40q is not known", header).Fix("Use gzip, zstd, br, deflate, bzip2, lz4 or none")
}
