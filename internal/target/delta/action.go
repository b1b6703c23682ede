package delta

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/row/deletion"
)

// An action is one line of a commit, or one row of a checkpoint. At most one field is set. Once in a
// snapshot, what it points to never changes.
type action struct {
	CommitInfo jsontext.Value `json:"commitInfo,omitzero"` // any JSON
	Protocol   *protocol      `json:"protocol,omitzero"`
	Metadata   *metadata      `json:"metaData,omitzero"`
	Txn        *txn           `json:"txn,omitzero"`
	Add        *add           `json:"add,omitzero"`
	Remove     *remove        `json:"remove,omitzero"`
}

type protocol struct {
	MinReaderVersion int64    `json:"minReaderVersion"`
	MinWriterVersion int64    `json:"minWriterVersion"`
	ReaderFeatures   []string `json:"readerFeatures,omitzero"`
	WriterFeatures   []string `json:"writerFeatures,omitzero"`
}

type metadata struct {
	ID          string `json:"id"`
	Name        string `json:"name,omitzero"`
	Description string `json:"description,omitzero"`
	Format      struct {
		Provider string            `json:"provider"`
		Options  map[string]string `json:"options"`
	} `json:"format"`
	SchemaString     string            `json:"schemaString"`
	PartitionColumns []string          `json:"partitionColumns"`
	Configuration    map[string]string `json:"configuration"`
	CreatedTime      int64             `json:"createdTime,omitzero"`
}

type txn struct {
	AppID       string `json:"appId"`
	Version     int64  `json:"version"`
	LastUpdated int64  `json:"lastUpdated,omitzero"`
}

// A partition has a value, or nil, for each of the table's partition columns.
type partition = map[string]*string

type add struct {
	Path             string               `json:"path"`
	PartitionValues  partition            `json:"partitionValues"`
	Size             int64                `json:"size"`
	ModificationTime int64                `json:"modificationTime"`
	DataChange       bool                 `json:"dataChange"`
	Stats            string               `json:"stats,omitzero"`
	Tags             map[string]*string   `json:"tags,omitzero"`
	Deleted          *deletion.Descriptor `json:"deletionVector,omitzero"`

	// storedRows is numRecords of the stats, or 0 if those have yet to be read.
	storedRows int64
}

// partitionKey is the same for the files of one partition.
func (a *add) partitionKey() string { return string(mustMarshal(a.PartitionValues)) }

type remove struct {
	Path                 string               `json:"path"`
	DeletionTimestamp    int64                `json:"deletionTimestamp"`
	DataChange           bool                 `json:"dataChange"`
	ExtendedFileMetadata bool                 `json:"extendedFileMetadata"`
	PartitionValues      partition            `json:"partitionValues,omitzero"`
	Size                 int64                `json:"size,omitzero"`
	Deleted              *deletion.Descriptor `json:"deletionVector,omitzero"`
}

func (a *add) removal(now int64, dataChange bool) action {
	values := a.PartitionValues
	if values == nil {
		values = partition{}
	}
	return action{Remove: &remove{a.Path, now, dataChange, true, values, a.Size, a.Deleted}}
}

func encodeActions(actions []action) ([]byte, error) {
	var lines bytes.Buffer
	encoder := jsontext.NewEncoder(&lines)
	for _, a := range actions {
		if err := json.MarshalEncode(encoder, a); err != nil {
			return nil, err
		}
	}
	return lines.Bytes(), nil
}

// decodeActions ignores actions and fields that it does not know, as the protocol requires.
func decodeActions(commit []byte) (actions []action, err error) {
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(commit)); ; {
		var a action
		err := json.UnmarshalDecode(decoder, &a)
		switch {
		case errors.Is(err, io.EOF) && actions != nil:
			return actions, nil
		case errors.Is(err, io.EOF):
			return nil, errors.New("it is empty")
		case err != nil:
			return nil, err
		}
		actions = append(actions, a)
	}
}
