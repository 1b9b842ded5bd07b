/** Builds and walks binary trees, beside a large one that stays. It does little but allocate. */
final class Trees implements Work {
    private record Tree(Tree left, Tree right) {
        static Tree of(int depth) {
            return depth == 0 ? new Tree(null, null) : new Tree(of(depth - 1), of(depth - 1));
        }

        int size() {
            return left == null ? 1 : 1 + left.size() + right.size();
        }
    }

    private final Tree lasting = Tree.of(19);

    @Override
    public long run() {
        return new Tree(Tree.of(16), lasting.left.left.left.left).size();
    }
}
