"""Greedy text from vLLM. It has no line about the simulator, so it runs on a card as it is.

ascend-sim run examples/vllm_generate.py
"""

from vllm import LLM, SamplingParams

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = ["The capital of France is", "Water boils at"]

if __name__ == "__main__":
    # vLLM warms up with the largest batch that it allows, so small limits start much sooner.
    llm = LLM(MODEL, max_num_batched_tokens=64, max_num_seqs=2)
    for answer in llm.generate(PROMPTS, SamplingParams(temperature=0, max_tokens=8)):
        print(repr(answer.prompt + answer.outputs[0].text))
