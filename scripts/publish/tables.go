package main

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// markdown makes a table whose first columns are text, and the rest numbers.
func markdown(textColumns int, head []string, rows [][]string) string {
	lines := []string{"| " + strings.Join(head, " | ") + " |", "|" + strings.Repeat("---|", textColumns) + strings.Repeat("--:|", len(head)-textColumns)}
	for _, row := range rows {
		lines = append(lines, "| "+strings.Join(row, " | ")+" |")
	}
	return strings.Join(lines, "\n")
}

// valueOf is a condition's value as a reader wants it.
func valueOf(condition string) string {
	key, value, _ := strings.Cut(condition, "=")
	if n, err := strconv.ParseInt(value, 10, 64); err == nil && strings.HasSuffix(key, "Size") {
		return humanize.IBytes(uint64(n))
	} else if err == nil {
		return humanize.Comma(n)
	}
	return value
}

// Table has a row for each combination of the keys, and a column of medians for
// each figure. A figure with a * after it gets a second column, with its range.
func (s saved) Table(part, keys, columns string) string {
	if !s.Has(part) {
		return s.Command(part)
	}
	var head []string
	for key := range strings.FieldsSeq(keys) {
		head = append(head, strings.Replace("`"+key+"`", "`server`", "Server", 1))
	}
	textColumns := len(head)
	for column := range strings.FieldsSeq(columns) {
		name, ranged := strings.CutSuffix(column, "*")
		if head = append(head, figures[name].heading); ranged {
			head = append(head, "Range")
		}
	}
	var rows [][]string
	for _, conditions := range s.combinations(part, strings.Fields(keys)...) {
		var row []string
		for _, condition := range conditions {
			row = append(row, valueOf(condition))
		}
		for column := range strings.FieldsSeq(columns) {
			name, ranged := strings.CutSuffix(column, "*")
			values := s.series(part + " " + name + " " + strings.Join(conditions, " "))
			if row = append(row, values.median().String()); ranged {
				row = append(row, values.span())
			}
		}
		rows = append(rows, row)
	}
	slices.SortStableFunc(rows, func(a, b []string) int { return serverRank(a[0]) - serverRank(b[0]) })
	return s.Command(part) + "\n\n" + markdown(textColumns, head, rows)
}

func serverRank(name string) int {
	return slices.Index([]string{"Segments", "Ledgers", "streamrig", "Kafka", "Kafka-unsynced", "Pulsar", "BookKeeper"}, name)
}

// ProbeTable sets the probe's durable writes a second beside fio's.
func (s saved) ProbeTable() string {
	var rows [][]string
	for _, key := range slices.Sorted(maps.Keys(s["probe"].Tools)) {
		if name, ok := strings.CutPrefix(key, "probe/"); ok {
			ours, fio := s.series("probe "+key), s.series("probe fio/"+name)
			rows = append(rows, append(strings.Split(name, "/"),
				ours.median().String(), ours.span(), fio.median().String(), fio.span(), ours.over(fio).median().String()))
		}
	}
	return markdown(3, []string{"Backend", "Block", "In flight", "`probe`", "Range", "fio", "Range", "Ratio"}, rows)
}

// Headline is the README's table.
func (s saved) Headline() string {
	head, rows := []string{"", "Segments", "Ledgers", "Apache Kafka", "Apache Pulsar"}, [][]string{{"Messages a second"}, {"Server CPU seconds per GiB"}}
	for _, server := range head[1:] {
		for i, name := range []string{"moved", "movedCPU"} {
			rows[i] = append(rows[i], s.Median("throughput "+name+" "+strings.TrimPrefix(server, "Apache ")).String())
		}
	}
	return markdown(1, head, rows)
}
