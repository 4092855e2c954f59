// Q-learning in C++, with its reward shaped by a GCN's table. docs/protocol.md explains the calls.
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <iostream>
#include <iterator>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "davf/v1/service.grpc.pb.h"

namespace pb = davf::v1;

constexpr double kGamma = 0.99;
constexpr double kStepSize = 0.5;
constexpr double kExploration = 0.05;
constexpr int kEpisodes = 20;
constexpr int kDiffusions = 3;
constexpr int kWaitSeconds = 30;

// A corridor with a key at its left end and a door at its right. From the middle, fetching the
// key and opening the door takes 30 steps. Only the door pays.
constexpr int kLength = 21;
constexpr int kStates = 2 * kLength;

struct State {
  int32_t has_key = 0;
  int32_t position = kLength / 2;

  int Index() const { return has_key * kLength + position; }
  bool Done() const { return has_key && position == kLength - 1; }
  State After(int action) const {
    const int next = std::clamp(position + (action ? 1 : -1), 0, kLength - 1);
    return {has_key || next == 0, next};
  }
};

struct Episode {
  std::vector<State> states = {State{}};
  std::vector<int32_t> actions;
  std::vector<double> rewards;
};

// Sends memory as it lies, which suits a little-endian machine. A State is one row.
template <typename T>
void Pack(const std::vector<T>& items, pb::Dtype dtype, pb::Array* array) {
  array->set_dtype(dtype);
  array->set_data(items.data(), items.size() * sizeof(T));
}

void Check(const grpc::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.error_message());
}

std::unique_ptr<grpc::ClientContext> NewContext(int seconds = 2 * kWaitSeconds) {
  auto context = std::make_unique<grpc::ClientContext>();
  context->set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(seconds));
  if (const char* token = std::getenv("DAVF_TOKEN")) {
    context->AddMetadata("authorization", std::string("Bearer ") + token);
  }
  return context;
}

std::unique_ptr<pb::DavfService::Stub> Connect() {
  auto credentials = grpc::InsecureChannelCredentials();
  if (const char* path = std::getenv("DAVF_CA_FILE")) {
    std::ifstream file(path);
    if (!file) throw std::runtime_error(std::string("cannot read ") + path);
    credentials = grpc::SslCredentials({{std::istreambuf_iterator<char>(file), {}}, "", ""});
  }
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const char* address = std::getenv("DAVF_ADDRESS");
  return pb::DavfService::NewStub(
      grpc::CreateCustomChannel(address ? address : "127.0.0.1:50051", credentials, arguments));
}

// One run on the server, with a stream for its transitions.
class Run {
 public:
  explicit Run(const std::string& name) {
    pb::CreateRunRequest request;
    request.set_name(name);
    auto* settings = request.mutable_settings();
    settings->set_gamma(kGamma);
    settings->mutable_action_space()->mutable_discrete()->set_n(2);
    auto* observations = settings->mutable_observation_space()->mutable_multi_discrete();
    observations->add_counts(2);
    observations->add_counts(kLength);
    pb::CreateRunResponse response;
    Check(stub_->CreateRun(NewContext().get(), request, &response));
    ref_.set_name(name);
    ref_.set_id(response.run().id());
    stream_ = stub_->StreamTransitions(stream_context_.get());
  }

  // Returns once the episode is durable.
  void Add(const Episode& episode) {
    pb::StreamTransitionsRequest request;
    *request.mutable_run() = ref_;
    auto* batch = request.mutable_batch();
    batch->set_writer("cpp");  // The run is new, so no other writer has this name.
    batch->set_sequence(++sequence_);
    auto* piece = batch->add_pieces();
    piece->set_episode(std::to_string(sequence_));
    piece->set_steps(episode.actions.size());
    piece->set_ending(pb::ENDING_TERMINATED);
    Pack(episode.states, pb::DTYPE_INT32, batch->mutable_observations());
    Pack(episode.actions, pb::DTYPE_INT32, batch->mutable_actions());
    Pack(episode.rewards, pb::DTYPE_FLOAT64, batch->mutable_rewards());
    pb::StreamTransitionsResponse response;
    if (!stream_->Write(request) || !stream_->Read(&response)) Check(stream_->Finish());
  }

  // Trains a GCN on all that is durable, and returns its table's version.
  uint64_t Diffuse() {
    pb::StartDiffusionRequest start;
    *start.mutable_run() = ref_;
    (*start.mutable_options())["method"] = "gcn";
    pb::StartDiffusionResponse started;
    Check(stub_->StartDiffusion(NewContext().get(), start, &started));

    pb::WaitDiffusionRequest wait;
    *wait.mutable_run() = ref_;
    wait.set_id(started.diffusion().id());
    wait.set_wait(kWaitSeconds);
    for (pb::WaitDiffusionResponse waited;;) {
      Check(stub_->WaitDiffusion(NewContext().get(), wait, &waited));
      const pb::Diffusion& diffusion = waited.diffusion();
      if (diffusion.state() == pb::DIFFUSION_STATE_DONE) return diffusion.table().version();
      if (diffusion.error_code()) throw std::runtime_error(diffusion.error());
    }
  }

  // Has the server evaluate a table at every state, in the order of State::Index.
  std::vector<double> Potentials(uint64_t version) {
    std::vector<State> states;
    for (int i = 0; i < kStates; ++i) states.push_back({i / kLength, i % kLength});
    pb::EvaluateTableRequest request;
    *request.mutable_run() = ref_;
    request.mutable_table()->set_version(version);
    Pack(states, pb::DTYPE_INT32, request.mutable_observations());
    pb::EvaluateTableResponse response;
    Check(stub_->EvaluateTable(NewContext().get(), request, &response));
    return {response.potentials().begin(), response.potentials().end()};
  }

  void Close() {
    stream_->WritesDone();
    Check(stream_->Finish());
  }

 private:
  std::unique_ptr<pb::DavfService::Stub> stub_ = Connect();
  std::unique_ptr<grpc::ClientContext> stream_context_ = NewContext(3600);
  std::unique_ptr<
      grpc::ClientReaderWriter<pb::StreamTransitionsRequest, pb::StreamTransitionsResponse>>
      stream_;
  pb::RunRef ref_;
  uint64_t sequence_ = 0;
};

struct Learner {
  std::vector<double> potentials = std::vector<double>(kStates);
  std::array<std::array<double, 2>, kStates> q = {};
  std::mt19937 random;

  // Plays one episode, learning at every step.
  Episode Play() {
    Episode episode;
    for (State state; !state.Done(); state = episode.states.back()) {
      auto& here = q[state.Index()];
      const bool guess = here[0] == here[1] || std::bernoulli_distribution(kExploration)(random);
      const int action = guess ? random() % 2 : here[1] > here[0];
      const State next = state.After(action);
      const double reward = next.Done();

      // Nothing follows a termination, not even a potential, or the best policy could change.
      const auto& there = q[next.Index()];
      const double ahead = next.Done() ? 0 : potentials[next.Index()] + std::max(there[0], there[1]);
      const double target = reward + kGamma * ahead - potentials[state.Index()];
      here[action] += kStepSize * (target - here[action]);

      episode.states.push_back(next);
      episode.actions.push_back(action);
      episode.rewards.push_back(reward);
    }
    return episode;
  }
};

int main(int argc, char** argv) try {
  Run run(argc > 1 ? argv[1] : "cpp-" + std::to_string(std::time(nullptr)));
  Learner learner;
  for (int number = 1; number <= kEpisodes; ++number) {
    const Episode episode = learner.Play();
    run.Add(episode);
    std::cout << "episode " << number << ": " << episode.actions.size() << " steps" << std::endl;
    if (number <= kDiffusions) learner.potentials = run.Potentials(run.Diffuse());
  }
  run.Close();
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << std::endl;
  return 1;
}
