import json

total = 0
for _ in range(30):
    records = [{"name": "n" * (i % 200), "tags": [i, f"tag {i}"]} for i in range(10_000)]
    total += len(json.loads(json.dumps(records)))
print(total)
