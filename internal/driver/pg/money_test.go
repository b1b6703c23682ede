package pg_test

import (
	"testing"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestMoneyComesBackFromItsAmount(t *testing.T) {
	for _, c := range []struct {
		sent         string
		scale        int
		amount, back string
	}{
		{"$15.00", 0, "1500", "15.00"},
		{"$15.00", 3, "1.500", "15.00"},
		{"-$92,233,720,368,547,758.08", 2, "-92233720368547758.08", "-92233720368547758.08"},
		{`[0:2]={"$1,000.01",NULL,-$0.05}`, 0, "[0:2]={100001,NULL,-5}", "[0:2]={1000.01,NULL,-0.05}"},
	} {
		amount := pg.Amounts([]byte(c.sent), c.scale, c.scale)
		check.Equal(t, string(amount), c.amount)
		check.Equal(t, string(check.Must(pg.MoneyText(amount, c.scale))), c.back)
	}
	_, err := pg.MoneyText([]byte("1.50"), 0)
	check.Error(t, err, "would round 1.50")
}
