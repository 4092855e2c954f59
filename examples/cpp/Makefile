# On Debian: apt-get install g++ make pkg-config libgrpc++-dev libprotobuf-dev protobuf-compiler-grpc
PROTO := ../../proto
BUILD ?= build
CXXFLAGS += -std=c++17 -Wall -I$(BUILD) $(shell pkg-config --cflags grpc++ protobuf)
LDLIBS += $(shell pkg-config --libs grpc++ protobuf)

CONTRACT := $(wildcard $(PROTO)/davf/v1/*.proto)
STUBS := $(CONTRACT:$(PROTO)/%.proto=$(BUILD)/%.pb.cc) $(BUILD)/davf/v1/service.grpc.pb.cc

$(BUILD)/agent: agent.cc $(STUBS:.cc=.o)
	$(CXX) $(CXXFLAGS) $^ $(LDLIBS) -o $@

$(STUBS) &: $(CONTRACT)
	mkdir -p $(BUILD)
	protoc -I$(PROTO) --cpp_out=$(BUILD) --grpc_out=$(BUILD) \
		--plugin=protoc-gen-grpc="$$(command -v grpc_cpp_plugin)" $^
