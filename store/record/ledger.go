package record

import (
	"qpacer/internal/stream"
	"qpacer/rdma"
)

// Ledger is a device's stored counters. Data is rewritten with each sample. In a write, Names is nil unless they have changed.
type Ledger struct {
	DeviceKey
	Names, Data []byte
}

// ledgerForm is a Ledger's Data. Its keys never change their meaning.
type ledgerForm struct {
	// Ports is how schema 1 kept the accounts, with their names. They stay so until the device's next sample.
	Ports    map[uint32]schema1Port `cbor:"1,keyasint,omitempty"`
	ResetAt  int64                  `cbor:"2,keyasint,omitempty"`
	Accounts []byte                 `cbor:"3,keyasint,omitempty"`
	// NamesSum keeps the accounts from being read under other names than their own.
	NamesSum uint32 `cbor:"4,keyasint,omitempty"`
}

// schema1Port is one port's counters, by name, as schema 1 stored them. Port 0 has the device's own.
type schema1Port struct {
	Role     rdma.PortRole `cbor:"1,keyasint"`
	Accounts map[string]struct {
		_            struct{} `cbor:",toarray"`
		Raw, Carried uint64
		Absent       bool
	} `cbor:"2,keyasint"`
}

// EncodeLedger returns a ledger's whole stored form.
func EncodeLedger(key DeviceKey, ledger rdma.Ledger) Ledger {
	return Ledger{key, append([]byte{}, ledger.Names...), EncodeAccounts(ledger, ledger.Names.Sum())}
}

// EncodeAccounts returns a ledger's Data alone, given the sum of its names.
func EncodeAccounts(ledger rdma.Ledger, namesSum uint32) []byte {
	return stream.Encode(ledgerForm{ResetAt: ledger.ResetAt, Accounts: ledger.Accounts, NamesSum: namesSum})
}

// Decode returns an empty ledger if the stored one cannot be read. The device's next sample fills it again.
func (l Ledger) Decode() rdma.Ledger {
	form, err := stream.Decode[ledgerForm](l.Data)
	if err != nil {
		return rdma.Ledger{}
	}
	if form.Ports != nil {
		return form.fromSchema1()
	}

	names := rdma.CounterNames(l.Names)
	if form.NamesSum != names.Sum() {
		return rdma.Ledger{}
	}
	return rdma.Ledger{Names: names, Accounts: form.Accounts, ResetAt: form.ResetAt}
}

func (form *ledgerForm) fromSchema1() rdma.Ledger {
	accounts := map[rdma.Counter]rdma.Account{}
	for number, port := range form.Ports {
		if number != 0 {
			accounts[rdma.Counter{Port: number, Role: port.Role}] = rdma.Account{} // a counter with no name stands for the port itself
		}
		for name, stored := range port.Accounts {
			account := rdma.Account{Raw: stored.Raw, Carried: stored.Carried}
			if stored.Absent {
				account.State = rdma.Absent
			}
			accounts[rdma.Counter{Port: number, Role: port.Role, Name: name}] = account
		}
	}
	return rdma.LedgerOf(accounts, form.ResetAt)
}
