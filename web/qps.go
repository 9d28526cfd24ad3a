package web

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"qpacer/client"
	"qpacer/rdma"
	"qpacer/wire"
)

// qpList is QPs under the filter that picked them, as it was typed.
type qpList struct {
	client.Filter
	Error *wire.Problem
	paged[wire.QP]
}

func (v *visit) typedFilter() client.Filter {
	return client.Filter{
		Policy: v.query("policy"), Status: v.query("status"), Label: v.query("label"),
		DeviceSelector: v.query("device_selector"), QPSelector: v.query("qp_selector"),
	}
}

// qps gets a page of the QPs that filter picks. The list shows the filter as typed, which may differ from it.
func (v *visit) qps(section string, filter client.Filter, rows int) (list qpList, err error) {
	list.Filter = v.typedFilter()
	list.paged, err = fetchPage(v, section, rows, func(page client.Page) (wire.List[wire.QP], error) {
		return v.api.QPs(v.ctx, filter, page)
	})
	list.Error, err = badFilter(err)
	return list, err
}

// qpName is a QP as its row, the command line and its page's address spell it.
var qpName = regexp.MustCompile(`^([\w.-]+)/([\w.-]+)(?:/|\s*#|\s+)(\d+)$`)

// listQPs also takes the name of a QP, a host or a device where a selector is asked for, as people paste those.
func listQPs(v *visit) error {
	filter := v.typedFilter()
	if name := qpName.FindStringSubmatch(cmp.Or(filter.DeviceSelector, filter.QPSelector)); name != nil {
		return v.redirect(fmt.Sprintf("/ui/hosts/%s/devices/%s/qps/%s", name[1], name[2], name[3]))
	}
	if filter.DeviceSelector == "" && v.isPlace(filter.QPSelector) {
		filter.DeviceSelector = filter.QPSelector
		filter.QPSelector = ""
	}
	list, err := v.qps("qps", filter, longList)
	if err != nil {
		return err
	}
	return render(v, qpsPage, statusOf(list.Error), list)
}

// isPlace reports whether text is HOST or HOST/DEVICE, of a host that has QPs for the user to see.
func (v *visit) isPlace(text string) bool {
	host, _, _ := strings.Cut(text, "/")
	if rdma.CheckName(host) != nil {
		return false
	}
	qps, _ := v.api.QPs(v.ctx, client.Filter{DeviceSelector: rdma.KeyHost + "=" + host}, client.Page{Limit: 1})
	return len(qps.Items) > 0
}

func explainQP(v *visit) error {
	qpn, err := strconv.ParseUint(v.r.PathValue("qpn"), 10, 32)
	if err != nil {
		return noPage(v)
	}
	explanation, err := v.api.Explain(v.ctx, v.r.PathValue("host"), v.r.PathValue("device"), uint32(qpn))
	if err != nil {
		return err
	}
	return render(v, qpPage, http.StatusOK, explanation)
}
