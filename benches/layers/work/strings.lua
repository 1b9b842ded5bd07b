local total = 0
for round = 1, 10 do
  local words = {}
  for i = 1, 20000 do
    words[i] = string.format("%x-%d", i * 2654435761 % 1000003, round):upper()
  end
  table.sort(words, function(a, b) return a > b end)
  total = total + #table.concat(words, " "):gsub("%d+", string.reverse)
end
print(total)
