// The high-level API's functions on matrices. Each is one record, and computes in float.
#include <cmath>

#include "vector.h"

namespace ascend_sim {
namespace {

using Numbers = std::vector<Number>;

// The vendor's functions have barriers inside, so they keep their order on the vector pipe.
class LibraryCall {
public:
    LibraryCall(const char* name, const Operand& dst, const Operand& src, uint64_t elements, uint32_t cycles,
                Site site) {
        const uint64_t repeat_count = round_up(elements * src.element_bytes, REPEAT_BYTES) / REPEAT_BYTES;
        issue(PIPE_V, name, repeat_count * REPEAT_BYTES, repeat_count * cycles, site);
        require_aligned(dst.address, "dst");
        require_aligned(src.address, "src");
    }
    ~LibraryCall() {
        core->mask = {};
        barrier(PIPE_V);
    }
};

Number folded(Fold kind, Numbers numbers) {
    const size_t count = numbers.size();
    for (size_t step = 1; step < count; step *= 2) {
        for (size_t i = 0; i + step < count; i += 2 * step) {
            const double a = numbers[i].value, b = numbers[i + step].value;
            const double extreme = a != a || (kind == Fold::MAX ? a > b : a < b) ? a : b;
            const bool adds = kind == Fold::SUM || kind == Fold::MEAN;
            numbers[i] = {float(adds                    ? a + b
                                : kind == Fold::PRODUCT ? a * b
                                                        : extreme),
                          std::min(numbers[i].mark, numbers[i + step].mark)};
        }
    }
    if (!count) return {};
    if (kind == Fold::MEAN) numbers[0].value = float(numbers[0].value) * (1.0f / count);
    return numbers[0];
}

Numbers products(Numbers a, const Numbers& b) {
    for (size_t i = 0; i < a.size(); ++i) a[i] = folded(Fold::PRODUCT, {a[i], b[i]});
    return a;
}

uint32_t in_a_block(const Operand& operand) { return BLOCK_BYTES / operand.element_bytes; }

Number read_total(const Operand& totals, uint32_t row) {
    return read_numbers(totals, row * in_a_block(totals), 1, "a sum or maximum")[0];
}

void write_total(const Operand& totals, uint32_t row, Number total) {
    if (totals.element_bytes) write_numbers(totals, row * in_a_block(totals), Numbers(in_a_block(totals), total));
}

void softmax_row(const SoftmaxRows& rows, uint32_t row) {
    const auto [padded_rows, pitch, row_count, columns] = rows.shape;
    Numbers numbers = read_numbers(rows.src, uint64_t{row} * pitch, columns);
    const bool is_given = rows.kind == SoftmaxRows::GIVEN_TOTALS, continues = rows.kind == SoftmaxRows::LATER_PART;
    const Number earlier = continues ? read_total(rows.earlier_maxima, row) : Number{-INFINITY};
    const Number maximum =
        is_given ? read_total(rows.maxima, row) : folded(Fold::MAX, {folded(Fold::MAX, numbers), earlier});
    for (Number& each : numbers)
        each = {std::exp(float(each.value - maximum.value)), std::min(each.mark, maximum.mark)};
    Number sum = is_given ? read_total(rows.sums, row) : folded(Fold::SUM, numbers);
    if (continues) {
        const Number rescale{std::exp(float(earlier.value - maximum.value)), maximum.mark},
            before = read_total(rows.earlier_sums, row);
        sum = {float(sum.value + float(rescale.value * before.value)), std::min(sum.mark, before.mark)};
        write_total(rows.rescales, row, rescale);
    }
    if (rows.kind == SoftmaxRows::WHOLE || is_given) {
        for (Number& each : numbers) each = {float(each.value / sum.value), std::min(each.mark, sum.mark)};
    }
    write_numbers(rows.dst, uint64_t{row} * pitch, numbers);
    if (is_given) return;
    write_total(rows.maxima, row, maximum);
    write_total(rows.sums, row, sum);
}

void require_whole_blocks(const char* name, const Operand& src, uint32_t pitch, Site site) {
    if (pitch % in_a_block(src) == 0) return;
    stop("bad-instruction", site, "pad each row to whole blocks",
         "the rows of %s take %u bytes, which is not aligned to %u bytes", name, pitch * src.element_bytes,
         BLOCK_BYTES);
}

}  // namespace

void softmax(const char* name, const SoftmaxRows& rows, Site site) {
    require_type(name, rows.src.type, types::F16 | types::F32, types::F16 | types::F32, site);
    require_range(site, name, "oriSrcK", rows.shape.oriSrcK, 1, rows.shape.srcK);
    require_whole_blocks(name, rows.src, rows.shape.srcK, site);
    const LibraryCall call(name, rows.dst, rows.src, uint64_t{rows.shape.srcM} * rows.shape.srcK, 9, site);
    for (uint32_t row = 0; row < rows.shape.srcM; ++row) softmax_row(rows, row);
}

void softmax_gradient(const Operand& dst, const Operand& grad, const Operand& src, AscendC::SoftMaxShapeInfo shape,
                      bool only_sums, Site site) {
    require_type("SoftmaxGrad", src.type, types::F16 | types::F32, types::F16 | types::F32, site);
    require_range(site, "SoftmaxGrad", "oriSrcK", shape.oriSrcK, 1, shape.srcK);
    require_whole_blocks("SoftmaxGrad", src, shape.srcK, site);
    const LibraryCall call("SoftmaxGrad", dst, src, uint64_t{shape.srcM} * shape.srcK, 5, site);
    for (uint64_t row = 0; row < shape.srcM; ++row) {
        const Numbers values = read_numbers(src, row * shape.srcK, shape.oriSrcK);
        Numbers results = read_numbers(grad, row * shape.srcK, shape.oriSrcK, "grad");
        const Number sum = folded(Fold::SUM, products(results, values));
        for (Number& each : results) each = {float(each.value - sum.value), sum.mark};
        only_sums ? write_total(dst, row, sum) : write_numbers(dst, row * shape.srcK, products(results, values));
    }
}

void normalize_rows(const Operand& dst, const Operand& src, const Operand& gamma, float epsilon, Matrix shape,
                    Site site) {
    require_type("RmsNorm", src.type, types::F16 | types::F32, types::F16 | types::F32, site);
    require_range(site, "RmsNorm", "originalHLength", shape.columns, 1, shape.pitch);
    require_whole_blocks("RmsNorm", src, shape.pitch, site);
    const LibraryCall call("RmsNorm", dst, src, uint64_t{shape.rows} * shape.pitch, 5, site);
    const Numbers weights = read_numbers(gamma, 0, shape.columns, "gamma");
    for (uint64_t row = 0; row < shape.rows; ++row) {
        const Numbers values = read_numbers(src, row * shape.pitch, shape.columns);
        const Number mean = folded(Fold::MEAN, products(values, values));
        const Numbers scales(shape.columns, {1 / std::sqrt(float(mean.value) + epsilon), mean.mark});
        write_numbers(dst, row * shape.pitch, products(products(values, scales), weights));
    }
}

void fold(const char* name, Fold kind, const Operand& dst, const Operand& src, Matrix shape, bool along_rows,
          Site site) {
    require_type(name, src.type, types::F16 | types::F32 | types::U8, HALF_WORDS_AND_WORDS | types::U8 | types::I8,
                 site);
    if (is_dav_2201()) require_whole_blocks(name, src, shape.pitch, site);
    const LibraryCall call(name, dst, src, uint64_t{shape.rows} * shape.pitch, 2, site);
    Numbers results;
    std::vector<Numbers> columns(along_rows ? 0 : shape.columns);
    for (uint64_t row = 0; row < shape.rows; ++row) {
        const Numbers numbers = read_numbers(src, row * shape.pitch, shape.columns);
        if (along_rows) results.push_back(folded(kind, numbers));
        for (size_t column = 0; column < columns.size(); ++column) columns[column].push_back(numbers[column]);
    }
    for (const Numbers& column : columns) results.push_back(folded(kind, column));
    write_numbers(dst, 0, results);
}

void running_sum(const Operand& dst, const LocalAddress* last_row, const Operand& src, Matrix shape, bool along_rows,
                 Site site) {
    require_type("CumSum", src.type, types::F16 | types::F32, types::F16 | types::F32, site);
    require_whole_blocks("CumSum", src, shape.pitch, site);
    const LibraryCall call("CumSum", dst, src, uint64_t{shape.rows} * shape.pitch, 10, site);
    Numbers numbers = read_numbers(src, 0, uint64_t{shape.rows} * shape.pitch);
    const size_t back = along_rows ? 1 : shape.pitch;
    for (size_t i = back; i < numbers.size(); ++i) {
        if (!along_rows || i % shape.pitch) numbers[i] = folded(Fold::SUM, {numbers[i - back], numbers[i]});
    }
    write_numbers(dst, 0, numbers);
    if (last_row && shape.rows)
        write_numbers({*last_row, dst.type, dst.element_bytes}, 0, Numbers(numbers.end() - shape.pitch, numbers.end()));
}

void broadcast(const Operand& dst, const Operand& src, const uint32_t* to, const uint32_t* from, int rank, Site site) {
    require_kernel("Broadcast", site);
    require_range(site, "Broadcast", "dim", rank, 1, is_dav_2201() ? 2 : 9);
    uint64_t count = 1, source_count = 1;
    for (int axis = 0; axis < rank; ++axis) {
        if (from[axis] != 1) require_range(site, "Broadcast", "a size in srcShape", from[axis], to[axis], to[axis]);
        count *= to[axis], source_count *= from[axis];
    }
    const LibraryCall call("Broadcast", dst, src, count, 2, site);
    const uint64_t size = src.element_bytes;
    const Mark* read = read_local(src.address, 0, source_count * size, "src");
    const std::vector<Mark> marks(read, read + source_count * size);
    const std::vector<uint8_t> values(src.address.data, src.address.data + source_count * size);
    Mark* written = write_local(dst.address, 0, count * size, "dst");
    for (uint64_t element = 0; element < count; ++element) {
        uint64_t origin = 0, rest = element, stride = 1;
        for (int axis = rank; axis-- > 0; rest /= to[axis], stride *= from[axis])
            origin += rest % to[axis] % from[axis] * stride;
        memcpy(dst.address.data + element * size, &values[origin * size], size);
        memcpy(written + element * size, &marks[origin * size], size);
    }
}

void select_by_bytes(const Operand& dst, const Source& a, const Source& b, const Operand& mask, Matrix shape,
                     Site site) {
    const char* name = "SelectWithBytesMask";
    require_type(name, dst.type, types::F16 | types::F32, types::F16 | types::F32, site);
    require_range(site, name, "srcLastAxis", shape.columns, 0, shape.pitch);
    require_whole_blocks(name, dst, shape.columns, site);
    const LibraryCall call(name, dst, a.is_scalar ? b : a, uint64_t{shape.rows} * shape.columns, 4, site);
    for (uint64_t row = 0; row < shape.rows; ++row) {
        const auto row_of = [&](const Source& source) {
            if (!source.is_scalar) return read_numbers(source, row * shape.columns, shape.columns);
            return Numbers(shape.columns, {decode(reinterpret_cast<const uint8_t*>(&source.bits), source.type)});
        };
        Numbers results = row_of(a);
        const Numbers others = row_of(b), choices = read_numbers(mask, row * shape.pitch, shape.columns, "the mask");
        for (size_t i = 0; i < results.size(); ++i) {
            if (choices[i].value) results[i] = others[i];
            results[i].mark = std::min(results[i].mark, choices[i].mark);
        }
        write_numbers(dst, row * shape.columns, results);
    }
}

}  // namespace ascend_sim
