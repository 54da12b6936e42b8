// Random sequences in which generated requests of every kind are under way at once: each kernel has
// several bindings, which run on several queues, alone and in replays.
#include <list>
#include <utility>

#include "generated/draft.hpp"
#include "generated/queues.hpp"
#include "harness/requests.hpp"
#include "harness/trial.hpp"

namespace tenon::conformance {
namespace {

constexpr size_t kProblems = 3;
constexpr size_t kTrialsOfAProblem = 2;
constexpr size_t kTrials = kProblems * kTrialsOfAProblem;
constexpr size_t kReplaySlots = 3;
constexpr int64_t kInterleavedSteps = 40;

/// One of a trial's launches.
struct Turn {
  size_t trial;
  size_t launch;
};

/// A result is checked only at the end, or when a step asks for it. Until then nothing waits.
class Interleaving {
 public:
  Interleaving(const Session& session, const std::vector<Problem>& problems, bool packs,
               uint64_t seed)
      : queues(session), session_(session) {
    for (size_t i = 0; i < kTrials; ++i) {
      try {
        const Problem problem =
            as_the_plugin_takes(session, problems[i / kTrialsOfAProblem]).back();
        auto trial = std::make_unique<Trial>(session, problem, seed * kTrials + i);
        if (packs) {
          trial->pack();
          session.propose(trial->request());
        }
        players_[i].trial = std::move(trial);
      } catch (const Unsupported&) {
        continue;  // other cases judge what the plugin declines
      }
    }
    if (std::ranges::none_of(players_, [](const Player& each) { return each.trial != nullptr; })) {
      throw Unsupported("the plugin declines each of the sequence's requests");
    }
    check(session.api.queue_finish(session.queue.get()), "queue_finish");
  }

  /// The trial's last binding is released, even if its work is under way.
  void bind(Route route, size_t number) {
    Player& player = players_[number];
    if (!player.trial) {
      return;
    }
    Kernel& kernel = kernels_[number / kTrialsOfAProblem];
    if (!kernel.handle) {
      kernel = session_.prepare(player.trial->request());
    }
    move(route, player);
    queues.tell(
        text("bind kernel ", number / kTrialsOfAProblem, " to the operands of trial ", number));
    player.binding = player.trial->bind(kernel);
  }

  void release_kernel(size_t number) {
    queues.tell(text("release kernel ", number));
    kernels_[number].handle.reset();
  }

  void launch(Route route, const std::vector<Turn>& wanted) {
    const std::vector<Turn> turns = bound(route, wanted);
    load(route, turns, "launch");
    for (const auto [number, launch] : turns) {
      const Player& player = players_[number];
      player.trial->launch(player.trial->queue, player.binding.get(), launch);
    }
  }

  void record(Route route, size_t slot, const std::vector<Turn>& wanted) {
    const std::vector<Turn> turns = bound(route, wanted);
    std::vector<Launch> launches;
    for (const auto [number, launch] : turns) {
      launches.push_back(
          {players_[number].binding.get(), players_[number].trial->launches()[launch]});
    }
    queues.tell(text("record replay ", slot, " of", name_of(turns)));
    replays_[slot] = {session_.record(launches), turns};
  }

  void replay(Route route, size_t slot) {
    if (const auto& [handle, turns] = replays_[slot]; handle && !turns.empty()) {
      load(route, turns, text("replay ", slot, " of"));
      session_.launch(players_[turns[0].trial].trial->queue, handle.get());
    }
  }

  void verify(Route route, size_t number) {
    Player& player = players_[number];
    if (!player.pending) {
      return;
    }
    move(route, player);
    const auto verify_one = [&](size_t launch, const std::function<std::vector<Bytes>()>& read) {
      queues.tell(
          text("queue ", route.queue, ": read the results of", name_of({{number, launch}})));
      const std::vector<Bytes> bits = read();
      if (player.bits.try_emplace(launch, bits).first->second != bits) {
        throw Failure("two runs on the same input gave different bits");
      }
    };
    try {
      for (const auto& each : std::exchange(player.snapshots, {})) {
        verify_one(each.first, [&] { return player.trial->verify(each.second, each.first); });
      }
      const size_t last = *std::exchange(player.pending, std::nullopt);
      verify_one(last, [&] { return player.trial->verify(last); });
    } catch (const Failure& failure) {
      throw Failure(text(failure.what(), "\n", describe(player.trial->request())));
    }
  }

  Queues queues;

 private:
  struct Player {
    std::unique_ptr<Trial> trial;  // null if the plugin declines it
    Owned<TenonBinding> binding;
    LastUse use;
    std::optional<size_t> pending;  // the launch whose results are in the trial's buffers
    std::list<std::pair<size_t, Trial::Buffers>> snapshots;
    std::map<size_t, std::vector<Bytes>> bits;
  };

  void move(Route route, Player& player) {
    player.trial->queue = queues.follow(route, {&player.use});
  }

  /// Each trial once, with a binding and a launch that it has.
  std::vector<Turn> bound(Route route, const std::vector<Turn>& wanted) {
    std::vector<Turn> turns;
    for (const auto [number, launch] : wanted) {
      const Player& player = players_[number];
      if (player.trial && std::ranges::count(turns, number, &Turn::trial) == 0) {
        if (!player.binding) {
          bind(route, number);
        }
        turns.push_back({number, launch % player.trial->launches().size()});
      }
    }
    return turns;
  }

  void load(Route route, const std::vector<Turn>& turns, const std::string& call) {
    for (const auto [number, launch] : turns) {
      Player& player = players_[number];
      move(route, player);
      if (player.pending) {
        player.snapshots.emplace_back(*player.pending, player.trial->snapshot());
      }
      player.trial->load(launch);
      player.pending = launch;
    }
    // The launches come after all these writes, and other queues must wait for them too.
    std::ranges::for_each(turns, [&](Turn turn) { move(route, players_[turn.trial]); });
    queues.tell(text("queue ", route.queue, ": write the inputs, and ", call, name_of(turns)));
  }

  std::string name_of(const std::vector<Turn>& turns) const {
    std::string names;
    for (const auto [number, launch] : turns) {
      names += text(" (trial ", number, describe(players_[number].trial->launches()[launch]), ")");
    }
    return names;
  }

  const Session& session_;
  std::array<Kernel, kProblems> kernels_{};
  std::array<Player, kTrials> players_{};
  std::array<std::pair<Owned<TenonReplay>, std::vector<Turn>>, kReplaySlots> replays_;
};

using InterleavedStep = std::function<void(Interleaving&)>;

std::vector<Turn> any_turns(const Choices& step) {
  std::vector<Turn> turns(step.size("turns", 4));
  for (size_t i = 0; i < turns.size(); ++i) {
    turns[i].trial = step.below(text("trial", i), kTrials);
    turns[i].launch = step.below(text("launch", i), 4);
  }
  return turns;
}

InterleavedStep any_interleaved_step(const Choices& step) {
  const int64_t kind = step.below("kind", 14);
  if (kind == 0) {
    return [](Interleaving&) {};
  }
  const Route route(step);
  if (kind <= 4) {
    return [=, turns = any_turns(step)](Interleaving& all) { all.launch(route, turns); };
  }
  const size_t slot = step.below("slot", kTrials);
  if (kind <= 6) {
    return [=, turns = any_turns(step)](Interleaving& all) {
      all.record(route, slot % kReplaySlots, turns);
    };
  }
  switch (kind) {
    case 10:
      return [=](Interleaving& all) { all.bind(route, slot); };
    case 11:
      return [=](Interleaving& all) { all.verify(route, slot); };
    case 12:
      return [=](Interleaving& all) { all.release_kernel(slot % kProblems); };
    case 13:
      return [=](Interleaving& all) { all.queues.replace(route.queue); };
    default:
      return [=](Interleaving& all) { all.replay(route, slot % kReplaySlots); };
  }
}

/// The first problem is of the subject, and the others of it or of `base`.
Body interleaving(const Subject& subject, const Choices& choices) {
  std::vector<const Subject*> others{&subject, &subject};
  for (const Subject& each : subjects()) {
    if (each.profile == Profile::Base) {
      others.push_back(&each);
    }
  }
  std::vector<Problem> problems;
  for (size_t i = 0; i < kProblems; ++i) {
    const Choices own = choices.within(text("problem", i));
    problems.push_back(
        generate_problem(i == 0 ? subject : *own.among("subject", others), own, {.share = 16}));
  }
  std::vector<InterleavedStep> steps;
  for (int64_t i = 0; i < kInterleavedSteps; ++i) {
    steps.push_back(any_interleaved_step(choices.within(text("step", i))));
  }
  const auto play = [=, packs = choices.chance("packed"), end = Route(choices.within("end"))](
                        const Session& session, uint64_t thread) {
    Interleaving all(session, problems, packs, thread);
    all.queues.narrate([&] {
      std::ranges::for_each(steps, [&](const InterleavedStep& step) { step(all); });
      for (size_t trial = 0; trial < kTrials; ++trial) {
        all.verify(end, trial);
      }
    });
  };
  return on_chosen_threads(choices, play);
}

}  // namespace

void add_interleaving_cases(Catalog& catalog) {
  for (const Subject& subject : subjects()) {
    const auto generator = [&subject](const Choices& choices) {
      return interleaving(subject, choices);
    };
    for (int i = 0; i < 2; ++i) {
      catalog.generate(subject.profile, text("sequences/", subject.name, "/", i), generator);
    }
    catalog.explore(subject.profile, text("sequences/", subject.name, "/more"), generator);
  }
}

}  // namespace tenon::conformance
