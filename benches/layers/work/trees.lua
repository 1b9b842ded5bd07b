local function tree(depth)
  return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) }
end

local function size(node)
  return node[1] and 1 + size(node[1]) + size(node[2]) or 1
end

local total = 0
for _ = 1, 100 do
  total = total + size(tree(14))
end
print(total)
