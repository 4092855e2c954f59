// Algorithm 1 in Node: an actor-critic whose critic is overwritten with a GCN's table.
import { Client, Writer } from "./davf.js";
import { evaluator } from "./table.js";

const GAMMA = 0.99;
const ACTOR_STEP = 30;
const CRITIC_STEP = 0.1;
const EPISODES = 30;
const DIFFUSIONS = 3;

// The shortest route from S to G takes 24 steps. Only G pays.
const MAP = [
  "S..#.......",
  "...#.......",
  "...#...#...",
  "...#...#...",
  "...#...#...",
  ".......#...",
  ".......#..G",
];
const WIDTH = MAP[0].length;
const CELLS = [...MAP.join("")];
const MOVES = [[-1, 0], [0, 1], [1, 0], [0, -1]];

function move(state, action) {
  const row = Math.floor(state / WIDTH) + MOVES[action][0];
  const column = (state % WIDTH) + MOVES[action][1];
  return (MAP[row]?.[column] ?? "#") === "#" ? state : row * WIDTH + column;
}

function softmax(preferences) {
  const weights = preferences.map(Math.exp);
  const total = weights.reduce((sum, weight) => sum + weight);
  return weights.map((weight) => weight / total);
}

function sample(chances) {
  let left = Math.random();
  return Math.max(0, chances.findIndex((chance) => (left -= chance) < 0));
}

/** Plays one episode, learning at every step. */
function play(actor, critic) {
  const states = [CELLS.indexOf("S")];
  const actions = [];
  const rewards = [];
  while (!rewards.at(-1)) {
    const state = states.at(-1);
    const chances = softmax(actor[state]);
    const action = sample(chances);
    const next = move(state, action);
    const reward = Number(CELLS[next] === "G");

    const surprise = reward + (reward ? 0 : GAMMA * critic[next]) - critic[state];
    critic[state] += CRITIC_STEP * surprise;
    actor[state] = actor[state].map((preference, other) => {
      const change = ACTOR_STEP * surprise * ((other === action) - chances[other]);
      return Math.max(-3, Math.min(3, preference + change)); // Unbounded, it can lock into a loop.
    });
    states.push(next);
    actions.push(action);
    rewards.push(reward);
  }
  return { states, actions, rewards };
}

async function train(client, name) {
  const settings = {
    observationSpace: { discrete: { n: CELLS.length } },
    actionSpace: { discrete: { n: MOVES.length } },
    gamma: GAMMA,
  };
  const created = await client.call("CreateRun", { name, settings });
  const run = { name, id: created.run.id };
  const writer = new Writer(client, run);
  const actor = CELLS.map(() => MOVES.map(() => 0));
  let critic = CELLS.map(() => 0);

  for (let episode = 1; episode <= EPISODES; episode++) {
    const { states, actions, rewards } = play(actor, critic);
    await writer.add({
      pieces: [{ episode: String(episode), steps: actions.length, ending: "ENDING_TERMINATED" }],
      observations: { ints: states },
      actions: { ints: actions },
      rewards: { floats: rewards },
    });
    console.log(`episode ${episode}: ${actions.length} steps`);
    if (episode <= DIFFUSIONS) {
      const evaluate = evaluator(await client.diffuse(run, { method: "gcn" }));
      critic = CELLS.map((_, state) => evaluate([state]).value);
    }
  }
  writer.close();
}

const client = new Client();
try {
  await train(client, process.argv[2] ?? `node-${Date.now()}`);
  client.close();
} catch (error) {
  console.error(`error: ${error.message}`);
  process.exit(1);
}
