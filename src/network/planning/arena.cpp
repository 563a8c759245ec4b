#include "network/planning/arena.hpp"

#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace tilefold::impl::network {
namespace {

// Gives each request the smallest gap that holds it, or else room at the end.
class Gaps {
 public:
  int64_t end() const { return end_; }

  int64_t take(int64_t bytes) {
    auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      const int64_t old_end = end_;
      const bool has_last = !by_start_.empty() && by_start_.rbegin()->second == end_;
      end_ = (has_last ? by_start_.rbegin()->first : end_) + bytes;
      if (end_ >= kHuge) throw std::bad_alloc();
      give({old_end, end_});
      fit = by_size_.lower_bound({bytes, 0});
    }
    const Range gap = remove(by_start_.find(fit->second));
    if (gap.size() > bytes) give({gap.begin + bytes, gap.end});
    return gap.begin;
  }

  void give(Range gap) {
    if (const auto next = by_start_.find(gap.end); next != by_start_.end())
      gap.end = remove(next).end;
    const auto after = by_start_.lower_bound(gap.begin);
    if (after != by_start_.begin() && std::prev(after)->second == gap.begin) {
      gap.begin = remove(std::prev(after)).begin;
    }
    by_start_.emplace(gap.begin, gap.end);
    by_size_.emplace(gap.size(), gap.begin);
  }

 private:
  Range remove(std::map<int64_t, int64_t>::iterator place) {
    const Range gap{place->first, place->second};
    by_size_.erase({gap.size(), gap.begin});
    by_start_.erase(place);
    return gap;
  }

  std::map<int64_t, int64_t> by_start_;            // To each gap's end.
  std::set<std::pair<int64_t, int64_t>> by_size_;  // With each gap's start.
  int64_t end_ = 0;
};

// A buffer's first and last action. It has none if it is unused, or has taken over another's room.
struct Life {
  int64_t first = -1;
  int64_t last = -1;
};

std::vector<Life> lives_of(std::span<const Action> actions, size_t buffers) {
  std::vector<Life> lives(buffers);
  for (int64_t time = 0; time < std::ssize(actions); ++time) {
    const auto use = [&](const View& view, bool /*is_overwritable*/) {
      if (view.memory != Memory::arena) return;
      Life& life = lives[view.index];
      life = {life.first < 0 ? time : life.first, time};
    };
    actions[time].for_each_other(use);
    use(actions[time].output, false);
  }
  return lives;
}

// Whether the action reads this buffer only where, and as, it writes its output.
bool can_overwrite(const Action& action, const View& spent) {
  bool can = true;
  action.for_each_other([&](const View& view, bool is_overwritable) {
    if (view.shares_memory_with(spent))
      can = can && is_overwritable && view.is_laid_out_as(action.output);
  });
  return can;
}

// Gives the buffer whose room each one has, and joins their lives.
std::vector<int> share_rooms(std::span<const Action> actions, std::span<const int64_t> bytes,
                             std::vector<Life>& lives) {
  std::vector<int> owners(lives.size());
  std::iota(owners.begin(), owners.end(), 0);
  for (int64_t time = 0; time < std::ssize(actions); ++time) {
    const Action& action = actions[time];
    if (action.output.memory != Memory::arena) continue;
    const int made = action.output.index;
    action.for_each_other([&](const View& view, bool is_overwritable) {
      if (!is_overwritable || view.memory != Memory::arena || view.index == made) return;
      const int owner = owners[view.index];
      if (lives[made].first == time && lives[owner].last == time && bytes[owner] == bytes[made] &&
          can_overwrite(action, view)) {
        lives[owner].last = std::exchange(lives[made], {}).last;
        owners[made] = owner;
      }
    });
  }
  return owners;
}

Arena fit_in_turn(const std::vector<Life>& lives, std::span<const int64_t> bytes,
                  bool is_backward) {
  // At any time, the largest buffers take room first, and only then is any given back.
  std::vector<std::tuple<int64_t, bool, int64_t, size_t>> events;
  for (size_t buffer = 0; buffer < lives.size(); ++buffer) {
    const auto [first, last] = lives[buffer];
    if (first < 0 || bytes[buffer] == 0) continue;
    const int64_t size = round_up(bytes[buffer], kLineBytes);
    events.emplace_back(is_backward ? -last : first, false, -size, buffer);
    events.emplace_back(is_backward ? -first : last, true, -size, buffer);
  }
  std::ranges::sort(events);
  Gaps gaps;
  std::vector<int64_t> offsets(lives.size());
  for (const auto& [time, is_end, minus_size, buffer] : events) {
    if (is_end) {
      gaps.give({offsets[buffer], offsets[buffer] - minus_size});
    } else {
      offsets[buffer] = gaps.take(-minus_size);
    }
  }
  return {std::move(offsets), gaps.end()};
}

}  // namespace

// Large buffers that come first leave gaps that suit the small. So an encoder is best laid out
// forward in time, and a decoder backward.
Arena lay_out_arena(std::span<const Action> actions, std::span<const int64_t> buffer_bytes) {
  std::vector lives = lives_of(actions, buffer_bytes.size());
  const std::vector owners = share_rooms(actions, buffer_bytes, lives);
  Arena arena = std::ranges::min(fit_in_turn(lives, buffer_bytes, false),
                                 fit_in_turn(lives, buffer_bytes, true), {}, &Arena::bytes);
  for (size_t buffer = 0; buffer < owners.size(); ++buffer)
    arena.offsets[buffer] = arena.offsets[owners[buffer]];
  return arena;
}

}  // namespace tilefold::impl::network
