// One round trip with the official Node SDK. It prints the model's two turns as JSON.
import OpenAI from "openai";

const { request, stream } = JSON.parse(process.argv[2]);
const { completions } = new OpenAI({ maxRetries: 0 }).chat;

async function ask(tool_choice) {
  const body = { ...request, tool_choice };
  const reply = await (stream ? completions.stream(body).finalChatCompletion() : completions.create(body));
  return reply.choices[0];
}

const calling = await ask("required");
request.messages.push(calling.message);
for (const call of calling.message.tool_calls) {
  const { city } = JSON.parse(call.function.arguments);
  request.messages.push({ role: "tool", tool_call_id: call.id, content: `18 degrees in ${city}` });
}
console.log(JSON.stringify([calling, await ask("none")]));
