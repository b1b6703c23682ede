package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
)

// versions has the requests that are offered. librdkafka infers what a broker can do from these, and without a word sends
// messages that have no producer id unless Fetch 4 is among them. It compresses only if Produce 0, FindCoordinator 0 and
// Fetch 10 are. So all of those are offered, and refused when they are used.
var versions = map[kmsg.Key]struct{ min, max int16 }{
	kmsg.Produce:          {0, 12}, // later ones name a topic only by its id
	kmsg.Fetch:            {4, 11},
	kmsg.Metadata:         {0, 12},
	kmsg.FindCoordinator:  {0, 4},
	kmsg.SASLHandshake:    {0, 1},
	kmsg.ApiVersions:      {0, 4},
	kmsg.InitProducerID:   {0, 4},
	kmsg.SASLAuthenticate: {0, 2},
}

var (
	errOnlyProducers = errors.New("LogPlayer serves only producers")
	errConsumer      = problem.Errorf("%w, and no consumers", errOnlyProducers).Fix("Read from a target, or with: logplayer read")
	errTransaction   = problem.Errorf("LogPlayer has no Kafka transactions").Fix("Remove transactional.id. An idempotent producer is exactly once without it")
)

// respond answers any request but a produce. If it returns an error too, the connection is closed after the answer.
func (c *client) respond(request kmsg.Request) (kmsg.Response, error) {
	switch request := request.(type) {
	case *kmsg.SASLHandshakeRequest:
		return handshake(request)
	case *kmsg.SASLAuthenticateRequest:
		return c.authenticate(request)
	case *kmsg.MetadataRequest:
		return c.metadata(request)
	case *kmsg.InitProducerIDRequest:
		return c.initProducer(request)
	case *kmsg.FindCoordinatorRequest:
		return c.refuseCoordinator(request), nil
	case *kmsg.FetchRequest:
		return refuseFetch(request), errConsumer
	}
	return offeredVersions(request.GetVersion()), nil
}

func offeredVersions(version int16) *kmsg.ApiVersionsResponse {
	response := kmsg.NewPtrApiVersionsResponse()
	response.Version = version
	for _, key := range slices.Sorted(maps.Keys(versions)) {
		response.ApiKeys = append(response.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MinVersion: versions[key].min, MaxVersion: versions[key].max})
	}
	return response
}

// tooNewVersions has a client ask again, in a version that is offered.
func tooNewVersions() kmsg.Response {
	response := offeredVersions(0)
	response.ErrorCode = kerr.UnsupportedVersion.Code
	return response
}

func handshake(request *kmsg.SASLHandshakeRequest) (_ kmsg.Response, err error) {
	response := request.ResponseKind().(*kmsg.SASLHandshakeResponse)
	response.SupportedMechanisms = []string{"PLAIN"}
	if request.Mechanism != "PLAIN" {
		response.ErrorCode, err = kerr.UnsupportedSaslMechanism.Code, fmt.Errorf("it asks for the SASL mechanism %.40q, and there is only PLAIN", request.Mechanism)
	} else if request.Version == 0 {
		response.ErrorCode, err = kerr.UnsupportedVersion.Code, errors.New("it uses version 0 of the SASL handshake, and needs version 1")
	}
	return response, err
}

// authenticate takes the password for the token, with any user name.
func (c *client) authenticate(request *kmsg.SASLAuthenticateRequest) (kmsg.Response, error) {
	response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
	err := errors.New("its login is not one of SASL PLAIN")
	if parts := bytes.SplitN(request.SASLAuthBytes, []byte{0}, 3); len(parts) == 3 {
		err = c.conn.LogIn(string(parts[2]))
	}
	if err != nil {
		response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new(words.Error(err))
	}
	return response, err
}

// checkLogin refuses a client that needs a token, and has gone on without SASL.
func (c *client) checkLogin() error {
	if c.conn.IsLoggedIn() {
		return nil
	}
	if err := c.conn.LogIn(""); err != nil {
		return problem.Errorf("%w", err).Fix("Give it as the password of SASL PLAIN")
	}
	return nil
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// maxListed bounds the partitions of one answer.
const maxListed = 16 << 10

// metadata says that every topic exists, since a table need not be registered. It lists those that are.
func (c *client) metadata(request *kmsg.MetadataRequest) (kmsg.Response, error) {
	response := request.ResponseKind().(*kmsg.MetadataResponse)
	host, port := c.conn.Reached()
	if c.Advertise != "" {
		var digits string
		host, digits, _ = net.SplitHostPort(c.Advertise) // the config has checked it
		port, _ = strconv.Atoi(digits)
	}
	response.Brokers = []kmsg.MetadataResponseBroker{{Host: host, Port: int32(port)}}
	response.ClusterID, response.ControllerID = new("logplayer"), 0
	refusal := c.checkLogin()
	if isAll := request.Topics == nil || request.Version == 0 && len(request.Topics) == 0; isAll && refusal == nil {
		for _, schema := range c.conn.Writer.Tables() {
			if topicName.MatchString(schema.Table()) {
				request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: new(schema.Table())})
			}
		}
	} else if len(request.Topics)*c.Partitions > maxListed {
		return response, fmt.Errorf("it asks for more than %d partitions at once", maxListed)
	}
	partitions, self := make([]kmsg.MetadataResponseTopicPartition, c.Partitions), []int32{0}
	for i := range partitions {
		partitions[i] = kmsg.MetadataResponseTopicPartition{Partition: int32(i), Replicas: self, ISR: self}
	}
	for _, asked := range request.Topics {
		topic := kmsg.NewMetadataResponseTopic()
		topic.Topic, topic.TopicID = asked.Topic, asked.TopicID
		switch {
		case refusal != nil:
			topic.ErrorCode = kerr.TopicAuthorizationFailed.Code
		case asked.Topic == nil:
			topic.ErrorCode = kerr.UnknownTopicID.Code
		case !topicName.MatchString(*asked.Topic):
			topic.ErrorCode = kerr.InvalidTopicException.Code
		default:
			topic.Partitions = partitions
		}
		response.Topics = append(response.Topics, topic)
	}
	return response, refusal
}

// initProducer draws a random id, so there is no counter that a restored log or another daemon could repeat.
func (c *client) initProducer(request *kmsg.InitProducerIDRequest) (kmsg.Response, error) {
	response := request.ResponseKind().(*kmsg.InitProducerIDResponse)
	if err := c.checkLogin(); err != nil {
		response.ErrorCode = kerr.ClusterAuthorizationFailed.Code
		return response, err
	}
	if request.TransactionalID != nil {
		response.ErrorCode = kerr.InvalidRequest.Code
		return response, errTransaction
	}
	response.ProducerID, response.ProducerEpoch = rand.Int64(), 0
	return response, nil
}

// refuseCoordinator uses the only codes after which every client gives up at once.
func (c *client) refuseCoordinator(request *kmsg.FindCoordinatorRequest) kmsg.Response {
	response := request.ResponseKind().(*kmsg.FindCoordinatorResponse)
	code, cause := kerr.GroupAuthorizationFailed.Code, errConsumer
	if request.CoordinatorType == 1 {
		code, cause = kerr.TransactionalIDAuthorizationFailed.Code, errTransaction
	}
	c.conn.Warn("a request is refused", cause)
	response.ErrorCode, response.ErrorMessage, response.NodeID = code, new(words.Error(cause)), -1
	for _, key := range request.CoordinatorKeys[:min(len(request.CoordinatorKeys), 100)] {
		response.Coordinators = append(response.Coordinators,
			kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, ErrorCode: code, ErrorMessage: response.ErrorMessage})
	}
	return response
}

func refuseFetch(request *kmsg.FetchRequest) kmsg.Response {
	response := request.ResponseKind().(*kmsg.FetchResponse)
	for _, asked := range request.Topics {
		topic := kmsg.FetchResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			partition := kmsg.NewFetchResponseTopicPartition()
			partition.Partition, partition.ErrorCode = p.Partition, kerr.InvalidRequest.Code
			topic.Partitions = append(topic.Partitions, partition)
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}
