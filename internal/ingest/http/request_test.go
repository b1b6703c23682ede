package http

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestAnUploadedFormIsRefused(t *testing.T) {
	r, w := httptest.NewRequest(http.MethodPost, "/v1/tables/t/records", nil), httptest.NewRecorder()
	r.Header.Set("Content-Type", "multipart/form-data; boundary=x")
	Handler(nil, nil).ServeHTTP(w, r)
	check.Equal(t, w.Code, http.StatusUnsupportedMediaType)
	check.Contains(t, w.Body.String(), "a multipart form", "--data-binary")
}
