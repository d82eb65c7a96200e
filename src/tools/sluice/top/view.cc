#include "tools/sluice/top/view.h"

#include <fmt/core.h>

#include "tools/common/json.h"

namespace tools::top {
namespace {

namespace monitor = ucs::monitor;

struct Column {
  std::string_view name, heading, help;
  bool is_total;

  // Retransmits should be too few to need a rate.
  bool shows_rate() const { return heading.ends_with("/s"); }
};

// In the order of monitor::Figure.
constexpr std::array<Column, monitor::kFigures> kColumns{{
    {"sent_messages", "TX/s", "Tagged, active and stream messages sent.", true},
    {"sent_bytes", "TXB/s", "Bytes of the messages sent.", true},
    {"received_messages", "RX/s", "Messages that have arrived or been offered.", true},
    {"received_bytes", "RXB/s", "Bytes of the messages that have arrived or been offered.", true},
    {"rma_operations", "RMA/s", "Puts, gets and atomics started.", true},
    {"rma_bytes", "RMAB/s", "Bytes of the puts, gets and atomics started.", true},
    {"queued_operations", "QUEUE", "Operations that wait for room on the lane or for the peer.", false},
    {"unacknowledged_bytes", "UNACK", "Bytes in the socket's send queue.", false},
    {"retransmits", "RETX", "Packets sent again on this lane.", true},
    {"progress_calls", "POLLS/s", "Calls of ucp_worker_progress.", true},
    {"requests", "REQUESTS", "Requests not yet freed, posted receives among them.", false},
    {"unexpected_bytes", "UNEXPECTED", "Memory held by messages that wait for a receive.", false},
    {"discards", "DISCARDS", "Lanes that are being drained or cancelled.", false},
}};

// A worker or one of its peers.
struct Entry {
  bool is_worker() const { return row->endpoint == 0; }
  bool has(size_t figure) const { return row->figures.at(figure) != monitor::kUnknown; }
  std::string lane() const { return row->lane.get().empty() ? "none" : row->lane.get(); }

  const Sighting* sighting;
  const Row* row;
  pid_t peer_pid = 0;
  std::optional<std::array<double, monitor::kFigures>> rates{};
  double busyness = 0;
};

std::vector<Entry> entries_of(const Survey& now, const Survey& before) {
  std::map<uint64_t, pid_t> owners;
  for (const auto& [name, sighting] : now.contexts) {
    for (const auto& [key, row] : sighting.rows) owners[row.worker] = sighting.pid;
  }
  std::vector<Entry> entries;
  for (const auto& [name, sighting] : now.contexts) {
    for (const auto& [key, row] : sighting.rows) {
      const auto& figures = row.figures;
      const bool unused = (figures[monitor::kSent] | figures[monitor::kReceived] | figures[monitor::kAccesses] |
                           figures[monitor::kUnfinished]) == 0;
      if (unused && row.lane.get().empty()) continue;
      Entry& entry = entries.emplace_back(Entry{&sighting, &row, owners[row.peer]});
      const std::optional<Row> earlier = before.earlier(name, row);
      if (!earlier) continue;
      const auto elapsed =
          static_cast<double>(sighting.answer.nanoseconds - before.contexts.at(name).answer.nanoseconds);
      auto& rates = entry.rates.emplace();
      for (size_t i = 0; i < monitor::kFigures; ++i) {
        const uint64_t growth = entry.has(i) ? figures.at(i) - std::min(figures.at(i), earlier->figures.at(i)) : 0;
        rates.at(i) = 1e9 * static_cast<double>(growth) / elapsed;
        if (kColumns.at(i).shows_rate()) entry.busyness += rates.at(i);
      }
    }
  }
  return entries;
}

std::string hex(uint64_t id) { return fmt::format("{:016x}", id); }

std::string printable(std::string_view text) {
  std::string safe;
  for (const char c : text)
    safe += c >= ' ' && c <= '~' ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
  return safe;
}

// In at most five characters.
std::string brief(double value) {
  size_t unit = 0;
  for (; value >= 999.5 && unit < 6; ++unit) value /= 1000;
  if (unit == 0) return fmt::format("{:.{}f}", value, value > 0 && value < 1 ? 1 : 0);
  return fmt::format("{:.3g}{}", value, " kMGTPE"[unit]);
}

// The first row is the heading, and the first `names` columns are text.
void lay_out(std::vector<Words> table, size_t names, size_t height, Words& lines) {
  const size_t hidden = table.size() > height ? table.size() - (height - 1) : 0;
  table.resize(table.size() - hidden);
  std::vector<size_t> widths(table.front().size(), 5);
  for (const Words& cells : table) {
    for (size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], cells[i].size());
  }
  for (const Words& cells : table) {
    std::string& line = lines.emplace_back();
    for (size_t i = 0; i < cells.size(); ++i)
      line += i < names ? fmt::format("{:<{}} ", cells[i], widths[i]) : fmt::format("{:>{}} ", cells[i], widths[i]);
    line.pop_back();
  }
  if (hidden != 0) lines.push_back(fmt::format("and {} more", hidden));
}

Words cells_of(const Entry& entry) {
  const Row& row = *entry.row;
  Words cells{std::to_string(entry.sighting->pid)};
  if (entry.is_worker()) {
    cells.insert(cells.end(), {printable(entry.sighting->answer.program.get()).substr(0, 16),
                               printable(row.name.get()).substr(0, 28), std::to_string(entry.sighting->answer.hints)});
  } else {
    const std::string far = row.name.get().empty() ? hex(row.peer) : printable(row.name.get());
    cells.insert(cells.end(), {entry.peer_pid != 0 ? std::to_string(entry.peer_pid) : far, printable(entry.lane())});
  }
  for (size_t i = 0; i < monitor::kFigures; ++i) {
    if ((i >= monitor::kProgressCalls) != entry.is_worker()) continue;
    const bool rate = kColumns.at(i).shows_rate();
    const bool known = entry.has(i) && (!rate || entry.rates);
    cells.push_back(!known ? "-" : brief(rate ? entry.rates->at(i) : static_cast<double>(row.figures.at(i))));
  }
  return cells;
}

std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format(",{}=\"", name);
  for (const char c : printable(value)) text += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return text + '"';
}

std::string labels_of(const Entry& entry) {
  const Row& row = *entry.row;
  const std::string common = fmt::format("pid=\"{}\"", entry.sighting->pid) +
                             label("program", entry.sighting->answer.program.get()) + label("worker", hex(row.worker));
  if (entry.is_worker()) return common + label("name", row.name.get());
  return common + label("endpoint", std::to_string(row.endpoint)) + label("peer", hex(row.peer)) +
         label("lane", entry.lane());
}

}  // namespace

Words tables_of(const Survey& now, const Survey& before, size_t height) {
  std::vector<Entry> entries = entries_of(now, before);
  std::ranges::stable_sort(entries, std::greater(), &Entry::busyness);
  std::vector<Words> workers{{"PID", "PROGRAM", "WORKER", "HINTS"}}, peers{{"PID", "PEER", "LANE"}};
  for (size_t i = 0; i < monitor::kFigures; ++i)
    (i >= monitor::kProgressCalls ? workers : peers).front().emplace_back(kColumns.at(i).heading);
  for (const Entry& entry : entries) (entry.is_worker() ? workers : peers).push_back(cells_of(entry));
  if (entries.empty()) return {"No process of this user has a Sluice worker that answers."};
  Words lines;
  height = std::max<size_t>(height, 7);
  lay_out(workers, 3, std::max({height / 3, height - std::min(height, peers.size() + 1), size_t{3}}), lines);
  lines.emplace_back();
  lay_out(peers, 3, height - lines.size(), lines);
  return lines;
}

std::string json_of(const Survey& now, const Survey& before) {
  std::string text;
  const std::chrono::duration<double> time = std::chrono::system_clock::now().time_since_epoch();
  for (const Entry& entry : entries_of(now, before)) {
    const Row& row = *entry.row;
    std::vector<JsonField> fields{{"kind", std::string(entry.is_worker() ? "worker" : "peer")},
                                  {"time", time.count()},
                                  {"pid", static_cast<uint64_t>(entry.sighting->pid)},
                                  {"program", entry.sighting->answer.program.get()},
                                  {"worker", hex(row.worker)}};
    if (entry.is_worker()) {
      fields.insert(fields.end(), {{"name", row.name.get()}, {"hints", entry.sighting->answer.hints}});
    } else {
      fields.insert(fields.end(), {{"endpoint", row.endpoint}, {"peer", hex(row.peer)}, {"lane", entry.lane()}});
      if (entry.peer_pid != 0) fields.push_back({"peer_pid", static_cast<uint64_t>(entry.peer_pid)});
      if (!row.name.get().empty()) fields.push_back({"peer_address", row.name.get()});
    }
    for (size_t i = 0; i < monitor::kFigures; ++i) {
      if (!entry.has(i)) continue;
      const std::string name(kColumns.at(i).name);
      fields.push_back({name, row.figures.at(i)});
      if (entry.rates && kColumns.at(i).is_total) fields.push_back({name + "_per_second", entry.rates->at(i)});
    }
    text += to_json(fields) + '\n';
  }
  return text;
}

std::string prometheus_of(const Survey& now) {
  const std::vector<Entry> entries = entries_of(now, {});
  std::string text;
  for (size_t i = 0; i < monitor::kFigures; ++i) {
    const Column& column = kColumns.at(i);
    const std::string name = fmt::format("sluice_{}{}", column.name, column.is_total ? "_total" : "");
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, column.help, column.is_total ? "counter" : "gauge");
    for (const Entry& entry : entries) {
      if (entry.has(i)) text += fmt::format("{}{{{}}} {}\n", name, labels_of(entry), entry.row->figures.at(i));
    }
  }
  return text;
}

}  // namespace tools::top
