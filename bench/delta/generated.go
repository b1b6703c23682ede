package delta

import (
	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/bench/delta/shapes"
)

// generatedWide and generatedNested are what one would write who knew the message at compile time.
func generatedWide(out *vector) decoder {
	m, c := new(shapes.Wide), (*[60]vector)(out.fields)
	return func(wire []byte) error {
		if err := proto.Unmarshal(wire, m); err != nil {
			return err
		}
		c[0].addLong(m.Count0)
		c[1].addDouble(m.Level0)
		c[2].addInt(m.Code0)
		c[3].addFloat(m.Ratio0)
		c[4].addLong(m.Count1)
		c[5].addDouble(m.Level1)
		c[6].addInt(m.Code1)
		c[7].addFloat(m.Ratio1)
		c[8].addLong(m.Count2)
		c[9].addDouble(m.Level2)
		c[10].addInt(m.Code2)
		c[11].addFloat(m.Ratio2)
		c[12].addLong(m.Count3)
		c[13].addDouble(m.Level3)
		c[14].addInt(m.Code3)
		c[15].addFloat(m.Ratio3)
		c[16].addLong(m.Count4)
		c[17].addDouble(m.Level4)
		c[18].addInt(m.Code4)
		c[19].addFloat(m.Ratio4)
		c[20].addLong(m.Count5)
		c[21].addDouble(m.Level5)
		c[22].addInt(m.Code5)
		c[23].addFloat(m.Ratio5)
		c[24].addLong(m.Count6)
		c[25].addDouble(m.Level6)
		c[26].addInt(m.Code6)
		c[27].addFloat(m.Ratio6)
		c[28].addLong(m.Count7)
		c[29].addDouble(m.Level7)
		c[30].addInt(m.Code7)
		c[31].addFloat(m.Ratio7)
		c[32].addLong(m.Count8)
		c[33].addDouble(m.Level8)
		c[34].addInt(m.Code8)
		c[35].addFloat(m.Ratio8)
		c[36].addLong(m.Count9)
		c[37].addDouble(m.Level9)
		c[38].addInt(m.Code9)
		c[39].addFloat(m.Ratio9)
		c[40].addLong(m.Count10)
		c[41].addDouble(m.Level10)
		c[42].addInt(m.Code10)
		c[43].addFloat(m.Ratio10)
		c[44].addLong(m.Count11)
		c[45].addDouble(m.Level11)
		c[46].addInt(m.Code11)
		c[47].addFloat(m.Ratio11)
		c[48].addLong(m.Count12)
		c[49].addDouble(m.Level12)
		c[50].addInt(m.Code12)
		c[51].addFloat(m.Ratio12)
		c[52].addLong(m.Count13)
		c[53].addDouble(m.Level13)
		c[54].addInt(m.Code13)
		c[55].addFloat(m.Ratio13)
		c[56].addLong(m.Count14)
		c[57].addDouble(m.Level14)
		c[58].addInt(m.Code14)
		c[59].addFloat(m.Ratio14)
		return nil
	}
}

func generatedNested(out *vector) decoder {
	m, c := new(shapes.Nested), (*[11]vector)(out.fields)
	id, customer, note, placed, status, card, voucher := &c[0], &c[1], &c[2], &c[3], &c[4], &c[5], &c[6]
	address, items, scores, labels := &c[7], &c[8], &c[9], &c[10]
	statuses := enumNames(m.Status.Descriptor())
	return func(wire []byte) error {
		if err := proto.Unmarshal(wire, m); err != nil {
			return err
		}
		id.addLong(m.Id)
		customer.addString(m.Customer)
		note.addString(m.Note)
		if placed.addPresence(m.Placed != nil) {
			placed.addTime(m.Placed.Seconds, m.Placed.Nanos)
		}
		status.addString(statuses[m.Status])
		if p, ok := m.Payment.(*shapes.Nested_Card); card.addPresence(ok) {
			card.addString(p.Card)
		}
		if p, ok := m.Payment.(*shapes.Nested_Voucher); voucher.addPresence(ok) {
			voucher.addLong(p.Voucher)
		}
		if a := m.Address; address.addPresence(a != nil) {
			address.fields[0].addString(a.Street)
			address.fields[1].addString(a.City)
			address.fields[2].addDouble(a.Latitude)
			address.fields[3].addDouble(a.Longitude)
		}
		items.addLength(len(m.Items))
		for _, item := range m.Items {
			items.fields[0].addString(item.Sku)
			items.fields[1].addInt(item.Quantity)
			items.fields[2].addDouble(item.Price)
		}
		scores.addLength(len(m.Scores))
		scores.ints = append(scores.ints, m.Scores...)
		labels.addLength(len(m.Labels))
		for key, value := range m.Labels {
			labels.fields[0].addString(key)
			labels.fields[1].addString(value)
		}
		return nil
	}
}
